"""These settings describe the controlled experiments, and the bounds that turn their results into verdicts.

The bounds were set before any experiment was run, but after seed 0 of the methods had been scored on the DUTS-TE
sample. The controls, and the rules that use the bounds, were chosen after `lidc` had been scored, and after earlier
runs on DUTS-TE, CamVid and RoadAnomaly. They were fixed before the published runs of `laptop`, and those for
`more-data` and `calibration` before these ran.
"""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from denseuq.config.section import Name, Section

EXPERIMENTS = ("size", "shift", "label_noise", "draws", "unknown", "left_out", "labels", "more_data")
ByTask = dict[str, list[Name]]
ClassName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]  # several are joined by + in the name of a run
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
    """These are the methods that one study puts through each experiment."""

    seeds: list[NonNegativeInt] = Field(default=[0], min_length=1)
    """The seeds of `compared`, `size`, `labels` and `more_data`."""
    compared: ByTask = Field(default_factory=dict)
    """For each task, the methods that are trained with each of `seeds`."""
    size: ByTask = Field(default_factory=dict)
    """For each task, the methods that are also trained on fewer images."""
    shift: ByTask = Field(default_factory=dict)
    """For each task, the methods that are scored on corrupted and foreign images."""
    label_noise: ByTask = Field(default_factory=dict)
    """For each task, the methods whose maps are compared with the known noise of generated scenes."""
    draws: ByTask = Field(default_factory=dict)
    """For each task, the methods that are scored with other numbers of draws."""
    unknown: ByTask = Field(default_factory=dict)
    """For each task, the methods that look for unknown objects."""
    left_out: ByTask = Field(default_factory=dict)
    """For each task, the methods that are trained without some classes, and then look for them."""
    more_data: ByTask = Field(default_factory=dict)
    """For each task, the methods that are trained on few images, and compared with `base` on all of them."""
    labels: ByTask = Field(default_factory=dict)
    """For each task, the methods that are trained with fewer labels."""
    shifted_to: ByTask = Field(default_factory=dict)
    """For each task, the foreign data sets of `shift`."""
    unknown_in: ByTask = Field(default_factory=dict)
    """For each task, the data sets whose masks mark unknown objects."""
    left_out_classes: dict[str, Annotated[list[ClassName], Field(min_length=1)]] = Field(default_factory=dict)
    """For each task, the classes that `left_out` hides, by name or as numbers in quotes."""


class Corruptions(Section):
    """These are the strengths of each corruption, mildest first."""

    noise: list[PositiveFloat] = Field(default_factory=list)
    """Deviations of Gaussian noise, as shares of the range."""
    blur: list[PositiveFloat] = Field(default_factory=list)
    """Deviations of a Gaussian blur, as shares of the longer side."""
    jpeg: list[Annotated[int, Field(ge=1, le=100)]] = Field(default_factory=list)
    """JPEG qualities."""
    contrast: list[Annotated[float, Field(ge=0, lt=1)]] = Field(default_factory=list)
    """Shares of the contrast that are kept."""


class Experiments(Section):
    images: PositiveInt = 100
    """The most images of each test set that an experiment scores. `labels`, `left_out` and `more_data` score all."""
    percents: list[Annotated[int, Field(ge=1, le=99)]] = Field(default=[25, 50], min_length=1)
    """The percentages of the training images in `size`, each trained for as many steps as all."""
    same_epochs: list[Annotated[int, Field(ge=1, le=99)]] = Field(default_factory=list)
    """The percentages that are also trained for as many epochs as all, since equal steps show a small set more
    often."""
    draws: list[PositiveInt] = Field(default=[1, 2, 5, 10, 20], min_length=1)
    """The numbers of draws to try."""
    corruptions: Corruptions = Corruptions()
    """The corruptions of `shift`."""
    few_images: PositiveInt = 200
    """The number of training images in `more_data`."""
    labelled_share: float = Field(default=0.0625, gt=0, le=0.5)
    """The share of the training images that keep their labels in `labels`."""


class Claims(Section):
    """These bounds turn a comparison into a verdict. Fix them before the runs."""

    method: Name = "md"
    """The method whose maps stand for the paper's."""
    variance_method: Name = "kendall_gal"
    """The method whose noise head stands for Kendall and Gal's learnt variance."""
    seeds: PositiveInt = 3
    """The fewest seeds on which two trainings are compared."""
    accuracy_kept: NonNegativeFloat = 0.01
    """The largest loss that counts as keeping accuracy."""
    accuracy_lead: NonNegativeFloat = 0.002
    """The smallest lead in accuracy that counts."""
    auroc_lead: NonNegativeFloat = 0.002
    """The smallest lead in a map's score that counts."""
    boundary_share: NonNegativeFloat = 0.5
    """The share of the aleatoric map that must lie near the true outline."""
    boundary_density: NonNegativeFloat = 2
    """How many times as dense as a constant map it must be there."""
    change: NonNegativeFloat = 0.1
    """The smallest relative change that counts."""
    precision_gain: NonNegativeFloat = 0.005
    """The smallest gain in precision that counts."""
    collapse: NonNegativeFloat = 0.1
    """A noise head has collapsed if its deviation is below this share of the aleatoric map's."""
    head_correlation: NonNegativeFloat = 0.8
    """The rank correlation that a noise head needs with the aleatoric map."""
    total_correlation: NonNegativeFloat = 0.9
    """The rank correlation that a distilled total map needs with its teacher's."""
    epistemic_correlation: NonNegativeFloat = 0.8
    """The rank correlation that a distilled epistemic map needs with its teacher's."""
    size_factor: float = Field(default=2, gt=1)
    """The largest factor between an epistemic map's mean and that of what more data changes."""
    calibration_gain: NonNegativeFloat = 0.02
    """The smallest relative gain in ECE and NLL that counts."""
