"""Runs stand together in a table or a figure if they have one place, and their methods are of one family."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

Kinds = Mapping[str, str]  # a method's choice on each axis that it uses
PLAIN_NETWORK = {"weights": "point"}
WHITE_NOISE_CONTROL = {"weights": "white_noise"}


class Place(NamedTuple):
    """One network on one test set, within which methods are compared."""

    task: str
    variant: str
    dataset: str


def is_generative(kinds: Kinds) -> bool:
    """Return whether the method draws on the z axis when it predicts."""
    return ("latent" in kinds or "refinement" in kinds) and kinds.get("taught") != "distilled"


def uncertainties_of(kinds: Kinds) -> str | None:
    """Return which of Kendall and Gal's two uncertainties a method models, or None if it has other parts too."""
    if not set(kinds) <= {"weights", "noise"}:
        return None
    if kinds["weights"] == "point":
        return "aleatoric" if "noise" in kinds else "neither"
    return "both" if "noise" in kinds else "epistemic"


def _has_heads(kinds: Kinds) -> bool:
    return "noise" in kinds or "taught" in kinds


@dataclass(frozen=True)
class Family:
    name: str
    title: str
    holds: Callable[[Kinds], bool]
    maps: tuple[str, ...]  # one figure for each


FAMILIES = (
    Family(
        "ensembles",
        "ensemble-based solutions",
        lambda kinds: set(kinds) == {"weights"},
        ("total", "aleatoric", "epistemic"),
    ),
    # With one weight draw there is no epistemic map (section 2.2). What Figs. 11 and 14 call so is `latent`,
    # and Figs. 10 and 13 show the rest of the aleatoric map.
    Family(
        "generative",
        "generative models",
        lambda kinds: is_generative(kinds) and kinds["weights"] == "point" and not _has_heads(kinds),
        ("total", "aleatoric-latent", "latent"),
    ),
    Family(
        "bayesian",
        "Bayesian latent variable models",
        lambda kinds: is_generative(kinds) and kinds["weights"] != "point" and not _has_heads(kinds),
        ("total", "aleatoric", "epistemic", "latent"),
    ),
    Family("heads", "noise heads and distilled heads", _has_heads, ("total", "epistemic", "noise")),
)
