"""What a study runs, on which data, and how it is scored."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from denseuq.config.experiments import Subjects
from denseuq.config.labels import Labels
from denseuq.config.section import Name, Section

Share = Annotated[float, Field(ge=0, le=1)]


class Arm(Section):
    """One network on one training set."""

    variant: Name | None = None  # among the recipe's
    train: Name
    test: list[Name] = Field(min_length=1)
    methods: Annotated[list[Name], Field(min_length=1)] | None = None  # in place of the study's


Arms = Annotated[list[Arm], BeforeValidator(lambda v: v if isinstance(v, list) else [v]), Field(min_length=1)]


class Folder(Labels):
    """A data set of one's own."""

    path: Path


class Limit(Section):
    train: PositiveInt | None = None
    test: PositiveInt | None = None


class Study(Section):
    recipe: Name | None = None  # by default the one that is named like the study
    methods: list[Name] = Field(min_length=1)
    seeds: list[NonNegativeInt] = Field(min_length=1)
    tasks: dict[str, Arms] = Field(min_length=1)
    limit: Limit = Limit()
    threads: PositiveInt = 1
    blocks: Annotated[int, Field(ge=10)] | None = None  # of a test set's images, in which histograms are stored
    experiments: Subjects = Subjects()


class Scenes(Section):
    kind: Literal["masks", "classes", "depth", "blur"] = "masks"
    count: PositiveInt
    seed: NonNegativeInt
    side: int = Field(default=96, ge=32)
    camouflage: Share = 0
    ambiguous: Share = 0.4
    label_rate: Share = 0.5
    photographs: Name | None = None  # for `blur`: a data set whose images are shaken, in place of drawn ones

    @model_validator(mode="after")
    def _only_blur_takes_photographs(self) -> Self:
        if self.photographs and self.kind != "blur":
            raise ValueError("photographs have no masks or depths; give them only with kind: blur")
        return self


class Patches(Section):
    """What PAvPU counts: about `superpixels` SLIC regions or, if given, squares of side `square`."""

    superpixels: int = Field(default=200, ge=1, le=10_000)
    square: PositiveInt | None = None


class Scoring(Section):
    patches: Patches = Patches()
    # Fixed (accuracy, uncertainty) thresholds for PAvPU, in place of the paper's sweep.
    thresholds: tuple[Share, Share] | None = None
    # A deblurred pixel is accurate if its colours are on average closer to the truth than this.
    colour_bound: float = Field(default=0.05, gt=0, le=1)
    bootstrap: int = Field(default=1000, ge=20)
    gallery: int = Field(default=5, ge=1, le=24)
