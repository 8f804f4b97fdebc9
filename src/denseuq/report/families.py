"""Which methods stand together, and under which of the paper's table and figure numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

Kinds = Mapping[str, str]  # a method's choice on each axis that it uses


def is_generative(kinds: Kinds) -> bool:
    """Whether it draws on the z axis when it predicts."""
    return ("latent" in kinds or "refinement" in kinds) and kinds.get("taught") != "distilled"


def _has_heads(kinds: Kinds) -> bool:
    return "noise" in kinds or "taught" in kinds


@dataclass(frozen=True)
class Family:
    name: str
    title: str
    holds: Callable[[Kinds], bool]
    maps: tuple[str, ...]  # one figure for each
    tables: dict[str, int] = field(default_factory=dict)  # by task
    first_figures: dict[str, int] = field(default_factory=dict)

    def figure_number(self, task: str, kind: str) -> int | None:
        return self.first_figures[task] + self.maps.index(kind) if task in self.first_figures else None


FAMILIES = (
    Family(
        "ensembles",
        "ensemble-based solutions",
        lambda kinds: set(kinds) == {"weights"},
        ("total", "aleatoric", "epistemic"),
        {"cod": 1, "sod": 2},
        {"cod": 3, "sod": 6},
    ),
    # With one weight draw there is no epistemic map (section 2.2). What Figs. 11 and 14 call so is `latent`,
    # and Figs. 10 and 13 show the rest of the aleatoric map.
    Family(
        "generative",
        "generative models",
        lambda kinds: is_generative(kinds) and kinds["weights"] == "point" and not _has_heads(kinds),
        ("total", "aleatoric-latent", "latent"),
        {"cod": 3, "sod": 4},
        {"cod": 9, "sod": 12},
    ),
    Family(
        "bayesian",
        "Bayesian latent variable models",
        lambda kinds: is_generative(kinds) and kinds["weights"] != "point" and not _has_heads(kinds),
        ("total", "aleatoric", "epistemic", "latent"),
    ),
    Family("heads", "noise heads and distilled heads", _has_heads, ("total", "epistemic", "noise")),
)

# Figs. 15-16 set the total maps of these two side by side.
COMPARED = ("md", "cgan")
COMPARISON_FIGURES = {"cod": 15, "sod": 16}
