"""The controlled experiments, and the bounds that turn their results into verdicts."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from denseuq.config.section import Name, Section

EXPERIMENTS = ("size", "shift", "label_noise", "draws", "unknown", "labels")
ByTask = dict[str, list[Name]]
# `fewest` is the first half of `few`, which `diverse` and `suggested` complete by choice and not at random.
Labelling = Literal["fewest", "few", "diverse", "suggested", "scribbles"]


class LabelCondition(NamedTuple):
    labelling: Labelling | None = None
    pseudo_labels: Literal["weighted", "equal"] | None = None
    smoothness: float | None = None


LABEL_CONDITIONS = {
    "all": LabelCondition(),
    "few": LabelCondition("few"),
    "few-equal": LabelCondition("few", "equal"),
    "few-weighted": LabelCondition("few", "weighted"),
    "fewest": LabelCondition("fewest"),
    "diverse": LabelCondition("diverse"),
    "suggested": LabelCondition("suggested"),
    "scribbles": LabelCondition("scribbles"),
    "scribbles-smooth": LabelCondition("scribbles", smoothness=1.0),
    "scribbles-equal": LabelCondition("scribbles", "equal", 1.0),
    "scribbles-weighted": LabelCondition("scribbles", "weighted", 1.0),
}


class Subjects(Section):
    """The methods that one study puts through each experiment."""

    seeds: list[NonNegativeInt] = Field(default=[0], min_length=1)  # of `compared`, `size` and `labels`
    compared: ByTask = Field(default_factory=dict)
    size: ByTask = Field(default_factory=dict)
    shift: ByTask = Field(default_factory=dict)
    label_noise: ByTask = Field(default_factory=dict)
    draws: ByTask = Field(default_factory=dict)
    unknown: ByTask = Field(default_factory=dict)
    labels: ByTask = Field(default_factory=dict)
    shifted_to: ByTask = Field(default_factory=dict)  # data sets, for `shift`
    unknown_in: ByTask = Field(default_factory=dict)  # data sets whose masks mark the objects, for `unknown`


class Corruptions(Section):
    """The strengths of each, mildest first."""

    noise: list[PositiveFloat] = Field(default_factory=list)
    blur: list[PositiveFloat] = Field(default_factory=list)
    jpeg: list[Annotated[int, Field(ge=1, le=100)]] = Field(default_factory=list)
    contrast: list[Annotated[float, Field(ge=0, lt=1)]] = Field(default_factory=list)


class Experiments(Section):
    images: PositiveInt = 100
    percents: list[Annotated[int, Field(ge=1, le=99)]] = Field(default=[25, 50], min_length=1)
    # Equal steps show a smaller set more often. So these shares are also trained for equal epochs.
    same_epochs: list[Annotated[int, Field(ge=1, le=99)]] = Field(default_factory=list)
    draws: list[PositiveInt] = Field(default=[1, 2, 5, 10, 20], min_length=1)
    corruptions: Corruptions = Corruptions()
    labelled_share: float = Field(default=0.0625, gt=0, le=0.5)  # of the training images, in `labels`


class Claims(Section):
    """docs/claims.md gives the statistic that each bound belongs to."""

    method: Name = "md"  # whose maps stand for the paper's
    variance_method: Name = "kendall_gal"  # whose noise head stands for Kendall and Gal's learnt variance
    seeds: PositiveInt = 3  # the fewest on which two trainings are compared
    accuracy_kept: NonNegativeFloat = 0.01
    accuracy_lead: NonNegativeFloat = 0.002
    auroc_lead: NonNegativeFloat = 0.002
    boundary_share: NonNegativeFloat = 0.5
    boundary_density: NonNegativeFloat = 2
    change: NonNegativeFloat = 0.1
    precision_gain: NonNegativeFloat = 0.005
    collapse: NonNegativeFloat = 0.1
    head_correlation: NonNegativeFloat = 0.8
    total_correlation: NonNegativeFloat = 0.9
    epistemic_correlation: NonNegativeFloat = 0.8
    calibration_gain: NonNegativeFloat = 0.02
