"""This package holds the checks of `denseuq doctor`."""

from typing import Literal, NamedTuple


class Check(NamedTuple):
    status: Literal["ok", "warning", "problem"]
    text: str
