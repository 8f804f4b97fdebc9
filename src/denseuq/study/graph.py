"""The graph holds the jobs from raw data to per-image statistics, each with exactly the settings that it depends on."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from denseuq.config.labels import Labels
from denseuq.config.method import PluginWeights
from denseuq.config.params import Params
from denseuq.config.run import RunSettings
from denseuq.config.section import Section, as_plain
from denseuq.data.catalogue import catalogue, locate
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings
from denseuq.data.folder import holds_scans
from denseuq.data.images import Size
from denseuq.data.scenes import labels_of
from denseuq.data.splits import tested_split
from denseuq.errors import InputError, blaming
from denseuq.study.job import Input, Job
from denseuq.study.layout import PUBLISHED_ONCE, Layout, read_manifest
from denseuq.tasks.numbering import numbers_among
from denseuq.tasks.registry import task_of

# How a label stands in the name of a job.
NAMED = {
    "seed": "seed{}",
    "percent": "{}percent",
    "same_epochs": "{}percent-same-epochs",
    "few_images": "{}images",
    "without": "without-{}",
    "labels": "labels-{}",
}
# A published study rebuilds these caches with the settings in their records, whatever the catalogue says today.
DATA_STAGES = ("prepare", "superpixels", "leaks", "encode")


class Graph:
    """Asking for a job adds it, after all that it needs. So `jobs` is in an order in which they can run.

    A published result is a leaf. Asking for it adds nothing, and only tells other jobs where its files are.
    """

    def __init__(self, params: Params) -> None:
        self.params = params
        self.study = params.studies[params.study]
        self.layout = Layout.of(params)
        self.publication = self.layout.publication()
        self.jobs: dict[str, Job] = {}
        self.arms = {task: params.arms(task) for task in self.study.tasks}
        self.labels = cache(self._labels)
        self.published = cache(self._published)
        self._published_jobs = self.publication.jobs
        self._classes_of = cache(self._classes)
        self._locate = cache(locate)
        self._holds_scans = cache(holds_scans)
        self._setup = cache(params.setup)
        self._run = cache(params.run)

    def add(
        self,
        stage: str,
        labels: dict[str, Any],
        params: Section | dict[str, Any],
        inputs: dict[str, Input],
        plugins: tuple[str, ...] = (),
    ) -> Job:
        """Add a job unless it is there already, and return it."""
        key = job_id(stage, labels)
        if key in self.jobs:
            return self.jobs[key]
        record = self.layout.record(key) if stage in DATA_STAGES and key in self._published_jobs else None
        values = record.params if record else as_plain(params)
        if stage == "prepare":
            values = values | self._published_split(labels["task"], labels["dataset"])
        name = key.removeprefix(f"{stage}/")
        outputs = self.layout.outputs(stage, name)
        self.jobs[key] = Job(stage, name, labels, values, inputs, outputs, self.layout.is_kept(stage), plugins)
        return self.jobs[key]

    def _published(self, name: str) -> Job | None:
        """Return the leaf that stands for a published result, or None if the job is not one."""
        stage, _, rest = name.partition("/")
        if stage not in PUBLISHED_ONCE or name not in self._published_jobs:
            return None
        record = self.layout.record(name)
        if record is None or not self.publication.commit_of(record):
            return None
        return Job(stage, rest, record.labels, record.params, {}, self.layout.outputs(stage, rest), kept=True)

    def _published_split(self, task: str, dataset: str) -> dict[str, list[str]]:
        """Return the setting that holds a published training set to its validation images, or nothing.

        The manifest lists one split, so it cannot stand for networks that hold out different fractions.
        """
        manifest = self.published(f"manifest/{task}/{dataset}")
        if manifest is None or len(set(self._validation_fractions(task, dataset))) != 1:
            return {}
        path = manifest.outputs["manifest"]
        rows = read_manifest(path) if path.exists() else []  # `verify` names a lost one, and `prepare` fails on it
        names = [name for name, side, *_ in rows if side == "validation"]
        return {"validation_names": names} if names else {}

    def _validation_fractions(self, task: str, dataset: str) -> list[float]:
        """Return the fraction of this set that each network which trains on it holds out."""
        arms = (arm for arm in self.study.tasks.get(task, []) if arm.train == dataset)
        return [self._setup(self.params.recipe, task, arm.variant).training.validation_fraction for arm in arms]

    def with_all_they_need(self, names: Iterable[str]) -> set[str]:
        """Return these jobs, and all the jobs that make their inputs."""
        found = set(names)
        for job in reversed(self.jobs.values()):
            if job.id in found:
                found |= job.needs & self.jobs.keys()
        return found

    def raw(self, dataset: str) -> Input:
        """Return a set's folder, after adding any job that generates or downloads it."""
        if scenes := self.params.scenes.get(dataset):
            inputs = {"data": self.raw(scenes.photographs)} if scenes.photographs else {}
            return self.add("generate", {"dataset": dataset}, scenes, inputs).output("folder")
        if dataset in self.params.datasets:
            return Input(self.params.datasets[dataset].path)
        found = self._locate(self.params.data, dataset)
        if found or dataset not in catalogue().sets:
            return Input(found or self.params.data / dataset)
        return Input(self.params.data / dataset, download=self.download(dataset).id)

    def download(self, dataset: str) -> Job:
        places = {"data": str(self.params.data), "archives": str(self.layout.cache_root / "archives")}
        return self.add("download", {"dataset": dataset}, places, {})

    def is_drawn(self, dataset: str) -> bool:
        """Return whether a set holds no photographs, so that its label noise is known."""
        return dataset in self.params.scenes and not self.params.scenes[dataset].photographs

    def trains_on(self, task: str, dataset: str) -> bool:
        return any(arm.train == dataset for arm in self.study.tasks.get(task, []))

    def _add_reader(self, stage: str, labels: dict[str, Any], params: dict[str, Any], **inputs: Input) -> Job:
        """Add a job that reads a raw data set, with the settings that say how to read it."""
        task = labels["task"]
        dataset = labels["dataset"]
        is_trained_on = self.trains_on(task, dataset)
        params = params | {"limit": self.study.limit.train if is_trained_on else self.study.limit.test}
        params |= _from_catalogue(dataset, "listing") | self.labels(task, dataset).plain()
        folder = self.own_folder(dataset)
        if folder and not is_trained_on and (split := tested_split(folder)):
            params["split"] = split
        return self.add(stage, labels, params, {"data": self.raw(dataset), **inputs}, task_of(task).modules("targets"))

    def own_folder(self, dataset: str) -> Path | None:
        """Return the folder of a user's own set, or None for a benchmark or generated scenes."""
        is_ours = dataset in self.params.scenes or (dataset in catalogue().sets and dataset not in self.params.datasets)
        return None if is_ours else self.raw(dataset).path

    def _labels(self, task: str, dataset: str) -> Labels:
        """Return what a set's targets mean. params.yaml overrides the folder's dataset.yaml."""
        if dataset in self.params.scenes:
            return labels_of(self.params.scenes[dataset])
        known = catalogue().sets.get(dataset)
        own = self.params.datasets.get(dataset)
        given = Labels.among((known.plain() if known else {}) | (own.plain() if own else {}))
        try:
            folder = self.own_folder(dataset)
            return task_of(task, given).declared(read_declarations(folder, Findings()) if folder else Labels()).labels
        except InputError as error:
            raise InputError(f"datasets.{dataset}: {error}") from None

    def _classes(self, task: str, trained_on: str, *tested_on: str) -> Labels | None:
        """Return the training set's classes, and raise if a test set does not share them."""
        trained = task_of(task, self.labels(task, trained_on))
        for dataset in trained_on, *tested_on:
            own = task_of(task, self.labels(task, dataset))
            with blaming(f"datasets.{dataset}"):
                channels = own.channels
                if own.labels.class_names and trained.labels.class_names:
                    numbers_among(own.labels.class_names, trained.labels.class_names)
                elif channels != trained.channels:
                    raise InputError(f"has {channels} classes, and {trained_on} has {trained.channels}")
        return self.labels(task, trained_on).of_classes()

    def _encoder(self, settings: RunSettings) -> dict[str, Input]:
        """Return the input that names the pretrained encoder, if the network has one."""
        network = settings.network
        if network.pretrained is None:
            return {}
        local = Path(network.pretrained.name)
        inputs = {"folder": Input(local)} if local.exists() else {}
        labels = {"task": settings.task, "variant": network.label}
        job = self.add("weights", labels, network.pretrained, inputs, network.modules[:1])
        return {"encoder": job.output("encoder")}

    def first_size(self, task: str, dataset: str) -> Size | None:
        """Return the size of the first network to use the set. What all networks share is made at this size."""
        if not (arms := self.study.tasks.get(task)):
            return None
        first = next((arm for arm in arms if dataset in (arm.train, *arm.test)), arms[0])
        return self._setup(self.params.recipe, task, first.variant).network.size

    def resized_labels(self, task: str, dataset: str, size: Size | None) -> dict[str, Any]:
        """Return the labels of a job that holds the set at this size. Only a second size is named."""
        named = {"size": "x".join(map(str, size))} if size and size != self.first_size(task, dataset) else {}
        return {"task": task, "dataset": dataset, **named}

    def prepared(self, task: str, dataset: str, size: Size | None) -> Input:
        """Return a set's checked pairs at this size. A user's scans are scaled as their training set is."""
        labels = self.resized_labels(task, dataset, size)
        inputs = {}
        arm = next((arm for arm in self.study.tasks.get(task, []) if dataset in arm.test), None)
        folder = arm and self.own_folder(arm.train)
        if arm and folder and not self.trains_on(task, dataset) and self._holds_scans(folder):
            inputs["trained_on"] = self.prepared(task, arm.train, self.first_size(task, arm.train))
        return self._add_reader("prepare", labels, {"size": size and list(size)}, **inputs).output("prepared")

    def image_inputs(self, settings: RunSettings, dataset: str, for_training: bool) -> dict[str, Input]:
        """Return the inputs through which this run sees a set."""
        prepared = self.prepared(settings.task, dataset, settings.network.size)
        return self.with_features(settings, dataset, prepared, for_training)

    def with_features(
        self, settings: RunSettings, dataset: str, prepared: Input, for_training: bool
    ) -> dict[str, Input]:
        """Return the prepared images and, under a frozen encoder, their features."""
        network = settings.network
        inputs = {"prepared": prepared}
        # The recipe's, and not the method's, since all methods share the features.
        shared = self._setup(self.params.recipe, settings.task, self.arms[settings.task][network.label].variant)
        views = shared.cached_views if for_training else ("plain",)
        if network.pretrained and network.frozen and network.size and views:
            labels = {"task": settings.task, "variant": network.label, "dataset": dataset}
            params: dict[str, Any] = {
                "encoder": network.pretrained,
                "views": list(views),
                "precision": shared.training.precision,
            }
            if not for_training:
                params["sampling_precision"] = self.study.sampling_precision
            inputs["features"] = self.add("encode", labels, params, inputs | self._encoder(settings)).output("features")
        return inputs

    @property
    def sampling(self) -> dict[str, Any]:
        """Return the settings of every job that predicts with a trained network."""
        precision = self.study.sampling_precision
        return {} if precision == "float32" else {"sampling_precision": precision}

    def settings(self, task: str, variant: str, method: str, seed: int) -> RunSettings:
        """Return all that decides one training."""
        arm = self.arms[task][variant]
        settings = self._run(self.params.recipe, task, method, seed, arm.variant)
        settings.check_trainable()
        return settings.model_copy(update={"labels": self._classes_of(task, arm.train, *arm.test)})

    def train(self, task: str, variant: str, method: str, seed: int, /, **part: str | int) -> Job:
        """Add a training, after those that it builds on. `part` holds any label of a run on a part of the data."""
        labels = run_labels(task, variant, method, seed, **part)
        if leaf := self.published(job_id("train", labels)):
            return leaf
        settings = self.settings(task, variant, method, seed).with_training(**_training_on(part))
        if part:
            RunSettings.read(settings.plain(), job_id("train", labels))
        of = str(settings.method.of)
        sources = (self.train(task, variant, of, source_seed, **part) for source_seed in settings.source_seeds)
        inputs = {f"source{number}": source.output("run") for number, source in enumerate(sources)}
        if settings.method.trains:
            inputs |= self.training_inputs(settings)
        return self.add("train", labels, settings, inputs, model_plugins(settings))

    def training_inputs(self, settings: RunSettings) -> dict[str, Input]:
        trained_on = self.arms[settings.task][settings.network.label].train
        return self.image_inputs(settings, trained_on, for_training=True) | self._encoder(settings)

    def _listed(self, task: str, dataset: str) -> Input:
        """Return the prepared set, after adding its manifest with the split of the first recipe that trains on it."""
        prepared = self.prepared(task, dataset, self.first_size(task, dataset))
        labels = {"task": task, "dataset": dataset}
        if self.published(job_id("manifest", labels)):
            return prepared
        fractions = self._validation_fractions(task, dataset)
        params = {"validation_fraction": fractions[0] if fractions else None}
        self._add_reader("manifest", labels, params, prepared=prepared)
        return prepared

    def about(self, task: str, trained_on: str, dataset: str, with_the_classes_of: str) -> dict[str, Any]:
        """Return what the tables say of the data behind a result."""
        about = {
            "trained_on": trained_on,
            "trained_on_scenes": self.is_drawn(trained_on),
            "generated": self.is_drawn(dataset),
        }
        classes = self.labels(task, with_the_classes_of).of_classes()
        return about | ({"labels": classes.plain()} if classes else {})

    def calibrate(self, task: str, variant: str, method: str, seed: int) -> Job:
        """Add the job that fits a run's calibrators, after its training."""
        train = self.train(task, variant, method, seed)
        if leaf := self.published(job_id("calibrate", train.labels)):
            return leaf
        settings = self.settings(task, variant, method, seed)
        images = self.image_inputs(settings, self.arms[task][variant].train, for_training=True)
        plugins = (*model_plugins(settings), *task_of(task).modules("scoring", "calibrators"))
        return self.add("calibrate", train.labels, self.sampling, {"run": train.output("run"), **images}, plugins)

    def evaluate(self, task: str, variant: str, method: str, seed: int, dataset: str) -> Job:
        """Add the job that scores a run on a test set, after all that it needs."""
        labels = run_labels(task, variant, method, seed) | {"dataset": dataset}
        if leaf := self.published(job_id("evaluate", labels)):
            return leaf
        run = self.train(task, variant, method, seed).output("run")
        settings = self.settings(task, variant, method, seed)
        scoring = self.params.scoring
        trained_on = self.arms[task][variant].train
        images = self.image_inputs(settings, dataset, for_training=False)
        infer = self.add("infer", labels, self.sampling, {"run": run, **images}, model_plugins(settings))
        decompose = self.add("decompose", labels, {}, {"moments": infer.output("moments")})
        references = self._add_reader("superpixels", {"task": task, "dataset": dataset}, {"patches": scoring.patches})
        compared = {"train": self._listed(task, trained_on), "test": self._listed(task, dataset)}
        pair = {"task": task, "trained_on": trained_on, "dataset": dataset}
        leaks = self.add("leaks", pair, _from_catalogue(trained_on, "groups_are_stretches"), compared)
        inputs = {
            "maps": decompose.output("maps"),
            "references": references.output("references"),
            "prepared": images["prepared"],
            "leaks": leaks.output("leaks"),
            "calibration": self.calibrate(task, variant, method, seed).output("calibration"),
        }
        rules = {"thresholds": scoring.plain().get("thresholds"), **_from_catalogue(dataset, "protocol")}
        params = {
            "rules": rules | {key: getattr(scoring, key) for key in task_of(task).scoring_options},
            "gallery": scoring.gallery,
            "blocks": self.study.blocks,
            "about": self.about(task, trained_on, dataset, dataset),
        }
        return self.add("evaluate", labels, params, inputs, task_of(task).modules("targets", "scoring"))


def run_labels(task: str, variant: str, method: str, seed: int, **part: str | int) -> dict[str, str | int]:
    """Return the labels of a run, which may be trained on a `part` of the images or of their labels."""
    return {"task": task, "variant": variant, "method": method, **part, "seed": seed}


def _training_on(part: dict[str, str | int]) -> dict[str, object]:
    """Return the changes to a training that the label of its part stands for."""
    if "same_epochs" in part:
        return {"percent": part["same_epochs"], "same_epochs": True}
    if "without" in part:
        return {"left_out_classes": tuple(str(part["without"]).split("+"))}
    return dict(part)


def job_id(stage: str, labels: dict[str, Any]) -> str:
    """Return the id of the job that has these labels, such as train/sod/tiny/md/seed0."""
    name = "/".join(NAMED.get(key, "{}").format(value) for key, value in labels.items())
    return f"{stage}/{name or 'all'}"


def _from_catalogue(dataset: str, *keys: str) -> dict[str, Any]:
    """Return those of these keys that the catalogue sets for a benchmark."""
    known = catalogue().sets.get(dataset)
    return {key: getattr(known, key) for key in keys if known and getattr(known, key)}


def model_plugins(settings: RunSettings) -> tuple[str, ...]:
    """Return the modules that building this run's model imports by name."""
    modules = [*task_of(settings.task).modules("targets", "objective"), *settings.network.modules]
    modules += [f"denseuq.methods.{axis}.{kind}" for axis, kind in settings.method.kinds.items()]
    if isinstance(settings.method.weights, PluginWeights):
        modules.append(settings.method.weights.module)
    return tuple(modules)
