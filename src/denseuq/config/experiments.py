"""The controlled experiments, and the bounds that turn their results into verdicts."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from denseuq.config.section import Name, Section

EXPERIMENTS = ("size", "shift", "label_noise", "draws", "unknown")
ByTask = dict[str, list[Name]]


class Subjects(Section):
    """The methods that one study puts through each experiment."""

    seeds: list[NonNegativeInt] = Field(default=[0], min_length=1)  # of `compared` and `size`
    compared: ByTask = Field(default_factory=dict)
    size: ByTask = Field(default_factory=dict)
    shift: ByTask = Field(default_factory=dict)
    label_noise: ByTask = Field(default_factory=dict)
    draws: ByTask = Field(default_factory=dict)
    unknown: ByTask = Field(default_factory=dict)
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
