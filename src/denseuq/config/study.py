"""These settings say what a study runs, on which data and cluster, and how it is scored."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from denseuq.config.experiments import Subjects
from denseuq.config.labels import Labels
from denseuq.config.section import Name, Place, Section

Share = Annotated[float, Field(ge=0, le=1)]


class Arm(Section):
    """An arm of a study is one network on one training set."""

    variant: Name | None = None
    """One of the recipe's `variants`. No two entries of a task may have the same network."""
    train: Name
    """The data set to train on."""
    test: list[Name] = Field(min_length=1)
    """The data sets to score on."""
    methods: Annotated[list[Name], Field(min_length=1)] | None = None
    """Replaces the study's methods for this entry."""


Arms = Annotated[list[Arm], BeforeValidator(lambda v: v if isinstance(v, list) else [v]), Field(min_length=1)]


class Folder(Labels):
    """This is a data set of the user's own."""

    path: Place
    """The folder. The other keys are those of `dataset.yaml`, and override that file."""


class Limit(Section):
    train: PositiveInt | None = None
    """The most images to take from a training set."""
    test: PositiveInt | None = None
    """The most images to take from each test set."""


class Study(Section):
    recipe: Name | None = None
    """Its recipe, by default the one that is named like the study."""
    methods: list[Name] = Field(min_length=1)
    """The methods to train."""
    seeds: list[NonNegativeInt] = Field(min_length=1)
    """Each method is trained once with each seed."""
    tasks: dict[str, Arms] = Field(min_length=1)
    """The data sets of each task. A list of entries compares several networks on one task."""
    limit: Limit = Limit()
    """Takes a sample of each data set."""
    threads: PositiveInt = 1
    """The threads of each job. On one machine a job gets at most half of the cores, or of each GPU's part of them."""
    blocks: Annotated[int, Field(ge=10)] | None = None
    """Store the statistics to four digits, and for this many blocks of images, such as 20. That makes them small enough
    to publish. Scores move by about 1e-5, and the `deviation` of a nearly constant map by up to 1% of its mean."""
    sampling_precision: Literal["float32", "bfloat16"] = "float32"
    """The precision in which the trained networks predict. In float32 the scores equal those of `denseuq predict` and
    `denseuq score`. bfloat16 is faster where the hardware has it, and can move a score by a tenth or more."""
    experiments: Subjects = Subjects()
    """What `snakemake claims` runs in this study."""


class Scenes(Section):
    kind: Literal["masks", "classes", "depth", "blur", "volumes"] = "masks"
    """What the targets are. Those of volumes are classes."""
    count: PositiveInt
    """The number of scenes."""
    seed: NonNegativeInt
    """Different seeds give different scenes."""
    side: int = Field(default=96, ge=32)
    """The size of a scene in pixels."""
    camouflage: Share = 0
    """The share of scenes whose object differs from the ground in little but its grain."""
    ambiguous: Share = 0.4
    """The share of scenes that have a second, striped object."""
    label_rate: Share = 0.5
    """The probability that the striped object is labelled."""
    photographs: Name | None = None
    """For `blur`: a data set whose images are shaken, in place of drawn scenes."""

    @model_validator(mode="after")
    def _check_photographs(self) -> Self:
        if self.photographs and self.kind != "blur":
            raise ValueError("photographs have no masks or depths; give them only with kind: blur")
        return self


class Patches(Section):
    superpixels: int = Field(default=200, ge=1, le=10_000)
    """About this many SLIC superpixels are found in each image."""
    square: PositiveInt | None = None
    """Count squares of this side in place of superpixels."""


class Scoring(Section):
    patches: Patches = Patches()
    """The regions that PAvPU counts."""
    thresholds: tuple[Share, Share] | None = None
    """Fixed thresholds of accuracy and uncertainty for PAvPU, in place of the paper's sweep."""
    colour_bound: float = Field(default=0.05, gt=0, le=1)
    """A deblurred pixel is accurate if its colours are on average closer to the truth than this."""
    bootstrap: int = Field(default=1000, ge=20)
    """The number of resamples behind an interval."""
    gallery: int = Field(default=5, ge=1, le=24)
    """The number of test images in a figure."""


class Cluster(Section):
    account: str | None = None
    """The account to charge, if not your default."""
    partition: str | None = None
    """The partition, if not the site's default."""
    gpu_partition: str | None = None
    """Replaces `partition` for jobs with a GPU."""
    constraint: str | None = None
    """A constraint on the nodes, such as `avx512`."""
    gpu_constraint: str | None = None
    """Replaces `constraint` for jobs with a GPU."""
    qos: str | None = None
    """The quality of service to ask for."""
    gpu_qos: str | None = None
    """Replaces `qos` for jobs with a GPU."""
    time_limit_minutes: PositiveInt
    """The longest job that the site allows. A longer training continues over several jobs."""
    gpu: bool = True
    """If false, everything runs on CPUs."""
    gpu_model: str | None = Field(default=None, pattern=r"^[\w.]+$")
    """The kind of GPU to ask for, such as `a100`."""
    gres: str | None = Field(default=None, pattern=r"^\w+(:[\w.]+)?(:\d+)?$")
    """For a site that takes `--gres` and not `--gpus`, such as `gpu:1` or `gpu:a100:1`."""
    memory_factor: PositiveFloat = 1
    """Multiplies the memory that each job asks for."""
    node_scratch: str | None = None
    """A folder on each node's own disk, such as `$TMPDIR`, to which a training copies its images."""

    @model_validator(mode="before")
    @classmethod
    def _drop_the_budget_for_maps(cls, values: Any) -> Any:
        """Leave out `maps_gb`, which the site files and the published settings of release 0.2 hold."""
        return {key: value for key, value in values.items() if key != "maps_gb"} if isinstance(values, dict) else values

    @model_validator(mode="after")
    def _check_gpu_request(self) -> Self:
        if self.gres and self.gpu_model:
            raise ValueError(f"give gres or gpu_model, not both; gres can name a model, as in gpu:{self.gpu_model}:1")
        return self
