"""This module waits out a server's outage, and tells the refusals that may pass from those that last.

During an outage, a download tries again until {PATIENCE} seconds have passed without a new byte. It obeys a
`Retry-After` of up to {LONGEST_RETRY_AFTER} seconds.
"""

import logging
import time
from collections.abc import Callable
from http import HTTPStatus

import requests
from urllib3.exceptions import InvalidHeader, NameResolutionError
from urllib3.util import Retry

log = logging.getLogger(__name__)

# All are in seconds.
PATIENCE = 15 * 60  # without a new byte
FIRST_PAUSE = 1
LONGEST_PAUSE = 60
LONGEST_RETRY_AFTER = 60 * 60
BUSY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
OUTAGES = (requests.ConnectionError, requests.Timeout, requests.HTTPError, requests.exceptions.ChunkedEncodingError)


class Refused(Exception):
    """This address does not have the file, and asking again will not help."""


class Unavailable(Exception):
    """This address does not give the file now, but may do so on a later run."""


def check_status(response: requests.Response) -> None:
    """Raise `HTTPError` for an answer that is worth waiting out, and `Unavailable` or `Refused` for other errors."""
    if response.ok:
        return
    answer = f"the server answered {response.status_code} {response.reason}"
    if "Retry-After" in response.headers:
        raise requests.HTTPError(f"{answer}, with Retry-After: {response.headers['Retry-After']}", response=response)
    if response.status_code in BUSY or response.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise requests.HTTPError(answer, response=response)
    if response.status_code == HTTPStatus.FORBIDDEN:  # which some hosts answer until a daily quota is renewed
        raise Unavailable(answer)
    raise Refused(answer)


def retry(attempt: Callable[[], None], received: Callable[[], int], file: str) -> None:
    """Repeat an attempt until it succeeds, or raise `Unavailable` if the count of bytes has long stood still."""
    furthest = received()
    deadline = time.monotonic() + PATIENCE
    pause = FIRST_PAUSE
    while True:
        try:
            return attempt()
        except OUTAGES as error:
            if received() > furthest:
                furthest = received()
                deadline = time.monotonic() + PATIENCE
                pause = FIRST_PAUSE
            # A machine without a network should say so at once.
            if not furthest and _is_unknown_host(error):
                raise Unavailable("its host's name is not found; is this machine offline?") from error
            asked = _retry_after(error)
            if time.monotonic() >= deadline or asked > LONGEST_RETRY_AFTER:
                raise Unavailable(str(error)) from error
            wait = max(asked, pause)
            log.log(logging.WARNING if wait > FIRST_PAUSE else logging.INFO, f"{file}: waiting {wait:.0f} s: {error}")
            time.sleep(wait)
            pause = min(2 * pause, LONGEST_PAUSE)
        except requests.RequestException as error:  # such as a loop of redirects to a sign-in page
            raise Unavailable(str(error)) from error


def _retry_after(error: requests.RequestException) -> float:
    """Return the seconds that the server asks us to wait, which it gives as a number or as a date, or else 0."""
    if error.response is None:
        return 0
    try:
        return Retry().parse_retry_after(error.response.headers.get("Retry-After", "0"))
    except (InvalidHeader, ValueError, OverflowError):
        return 0


def _is_unknown_host(error: requests.RequestException) -> bool:
    return any(isinstance(getattr(cause, "reason", None), NameResolutionError) for cause in error.args)
