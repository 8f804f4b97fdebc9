"""The jobs from raw data to per-image statistics, each with exactly the settings that it depends on."""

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
from denseuq.data.images import Size
from denseuq.data.scenes import labels_of
from denseuq.data.splits import tested_split
from denseuq.errors import InputError
from denseuq.study.job import Input, Job
from denseuq.study.layout import Layout
from denseuq.tasks.numbering import numbers_among
from denseuq.tasks.registry import task_of

# How a label stands in the name of a job.
NAMED = {"seed": "seed{}", "percent": "{}percent", "same_epochs": "{}percent-same-epochs", "labels": "labels-{}"}


class Graph:
    """Asking for a job adds it, after all that it needs. So `jobs` is in an order in which they can run."""

    def __init__(self, params: Params) -> None:
        self.params = params
        self.study = params.studies[params.study]
        self.layout = Layout.of(params)
        self.jobs: dict[str, Job] = {}
        self.arms = {task: params.arms(task) for task in self.study.tasks}
        self._locate, self._setup, self._run = cache(locate), cache(params.setup), cache(params.run)
        self._classes_of, self.labels = cache(self._classes), cache(self._labels)

    def add(
        self,
        stage: str,
        labels: dict[str, Any],
        params: Section | dict[str, Any],
        inputs: dict[str, Input],
        plugins: tuple[str, ...] = (),
    ) -> Job:
        name = "/".join(NAMED.get(key, "{}").format(value) for key, value in labels.items()) or "all"
        outputs, kept = self.layout.outputs(stage, name), self.layout.is_kept(stage)
        job = Job(
            stage, name, labels, as_plain(params), as_plain(params, defaults=False), inputs, outputs, kept, plugins
        )
        return self.jobs.setdefault(job.id, job)

    def with_all_they_need(self, names: Iterable[str]) -> set[str]:
        found = set(names)
        for job in reversed(self.jobs.values()):
            if job.id in found:
                found |= job.needs & self.jobs.keys()
        return found

    def raw(self, dataset: str) -> Input:
        if scenes := self.params.scenes.get(dataset):
            inputs = {"data": self.raw(scenes.photographs)} if scenes.photographs else {}
            return self.add("generate", {"dataset": dataset}, scenes, inputs).output("folder")
        if dataset in self.params.datasets:
            return Input(self.params.datasets[dataset].path.expanduser())
        found = self._locate(self.params.data, dataset)
        if found or dataset not in catalogue().sets:
            return Input(found or self.params.data / dataset)
        return Input(self.params.data / dataset, download=self.download(dataset).id)

    def download(self, dataset: str) -> Job:
        places = {"data": str(self.params.data), "archives": str(self.layout.cache_root / "archives")}
        return self.add("download", {"dataset": dataset}, places, {})

    def is_drawn(self, dataset: str) -> bool:
        """Whether it holds no photographs, so that its label noise is known."""
        return dataset in self.params.scenes and not self.params.scenes[dataset].photographs

    def trains_on(self, task: str, dataset: str) -> bool:
        return any(arm.train == dataset for arm in self.study.tasks.get(task, []))

    def _read(self, stage: str, labels: dict[str, Any], params: dict[str, Any], **inputs: Input) -> Job:
        task, dataset = labels["task"], labels["dataset"]
        params = params | {"limit": self.study.limit.train if self.trains_on(task, dataset) else self.study.limit.test}
        params |= _from_catalogue(dataset, "listing") | self.labels(task, dataset).plain()
        if not self.trains_on(task, dataset) and (folder := self._own_folder(dataset)):
            params |= {"split": split} if (split := tested_split(folder)) else {}
        return self.add(stage, labels, params, {"data": self.raw(dataset), **inputs}, task_of(task).modules("targets"))

    def _own_folder(self, dataset: str) -> Path | None:
        is_ours = dataset in self.params.scenes or (dataset in catalogue().sets and dataset not in self.params.datasets)
        return None if is_ours else self.raw(dataset).path

    def _labels(self, task: str, dataset: str) -> Labels:
        """Those in params.yaml, over those in the folder's dataset.yaml."""
        if dataset in self.params.scenes:
            return labels_of(self.params.scenes[dataset])
        known, own = catalogue().sets.get(dataset), self.params.datasets.get(dataset)
        given = Labels.among((known.plain() if known else {}) | (own.plain() if own else {}))
        try:
            folder = self._own_folder(dataset)
            return task_of(task, given).declared(read_declarations(folder, Findings()) if folder else Labels()).labels
        except InputError as error:
            raise InputError(f"datasets.{dataset}: {error}") from None

    def _classes(self, task: str, trained_on: str, *tested_on: str) -> Labels | None:
        """The training set's, which its test sets must share."""
        for dataset in trained_on, *tested_on:
            own = task_of(task, self.labels(task, dataset))
            try:
                channels = own.channels
            except InputError as error:
                raise InputError(f"datasets.{dataset}: {error}") from None
            trained = task_of(task, self.labels(task, trained_on))
            if own.labels.class_names and trained.labels.class_names:
                try:
                    numbers_among(own.labels.class_names, trained.labels.class_names)
                except InputError as error:
                    raise InputError(f"datasets.{dataset}: {error}") from None
            elif channels != trained.channels:
                raise InputError(f"datasets.{dataset}: has {channels} classes, and {trained_on} has {trained.channels}")
        return self.labels(task, trained_on).of_classes()

    def _encoder(self, settings: RunSettings) -> dict[str, Input]:
        network = settings.network
        if network.pretrained is None:
            return {}
        local = Path(network.pretrained.name)
        inputs = {"folder": Input(local)} if local.exists() else {}
        labels = {"task": settings.task, "variant": network.label}
        job = self.add("weights", labels, network.pretrained, inputs, network.modules[:1])
        return {"encoder": job.output("encoder")}

    def first_size(self, task: str, dataset: str) -> Size | None:
        """That of the first network to use the set. What all networks share is made at this size."""
        if not (arms := self.study.tasks.get(task)):
            return None
        first = next((arm for arm in arms if dataset in (arm.train, *arm.test)), arms[0])
        return self._setup(self.params.recipe, task, first.variant).network.size

    def resized_labels(self, task: str, dataset: str, size: Size | None) -> dict[str, Any]:
        """Of a job that holds the set at this size. Only a second size is named."""
        named = {"size": "x".join(map(str, size))} if size and size != self.first_size(task, dataset) else {}
        return {"task": task, "dataset": dataset, **named}

    def prepared(self, task: str, dataset: str, size: Size | None) -> Input:
        labels = self.resized_labels(task, dataset, size)
        return self._read("prepare", labels, {"size": size and list(size)}).output("prepared")

    def images(self, settings: RunSettings, dataset: str, for_training: bool) -> dict[str, Input]:
        prepared = self.prepared(settings.task, dataset, settings.network.size)
        return self.with_features(settings, dataset, prepared, for_training)

    def with_features(
        self, settings: RunSettings, dataset: str, prepared: Input, for_training: bool
    ) -> dict[str, Input]:
        """Prepared images and, under a frozen encoder, their features."""
        network, inputs = settings.network, {"prepared": prepared}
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
        arm = self.arms[task][variant]
        settings = self._run(self.params.recipe, task, method, seed, arm.variant)
        settings.require_a_way_to_train()
        return settings.model_copy(update={"labels": self._classes_of(task, arm.train, *arm.test)})

    def train(
        self, task: str, variant: str, method: str, seed: int, percent: int | None = None, *, same_epochs: bool = False
    ) -> Job:
        settings, part = self.settings(task, variant, method, seed), {}
        if percent:
            part = {"same_epochs" if same_epochs else "percent": percent}
            settings = settings.with_training(percent=percent, same_epochs=same_epochs or None)
        labels = {"task": task, "variant": variant, "method": method, **part, "seed": seed}
        sources = (
            self.train(task, variant, str(settings.method.of), source_seed, percent, same_epochs=same_epochs)
            for source_seed in settings.source_seeds
        )
        inputs = {f"source{number}": source.output("run") for number, source in enumerate(sources)}
        if settings.method.trains:
            inputs |= self.training_inputs(settings)
        return self.add("train", labels, settings, inputs, model_plugins(settings))

    def training_inputs(self, settings: RunSettings) -> dict[str, Input]:
        trained_on = self.arms[settings.task][settings.network.label].train
        return self.images(settings, trained_on, True) | self._encoder(settings)

    def _listed(self, task: str, dataset: str) -> Input:
        """The prepared set, after adding its manifest with the split of the first recipe that trains on it."""
        prepared = self.prepared(task, dataset, self.first_size(task, dataset))
        arms = (arm for arm in self.study.tasks[task] if arm.train == dataset)
        fractions = (self._setup(self.params.recipe, task, arm.variant).training.validation_fraction for arm in arms)
        params = {"validation_fraction": next(fractions, None)}
        self._read("manifest", {"task": task, "dataset": dataset}, params, prepared=prepared)
        return prepared

    def about(self, task: str, trained_on: str, dataset: str, with_the_classes_of: str) -> dict[str, Any]:
        """What the tables say of the data behind a result."""
        trained, tested = self.is_drawn(trained_on), self.is_drawn(dataset)
        about = {"trained_on": trained_on, "trained_on_scenes": trained, "generated": tested}
        classes = self.labels(task, with_the_classes_of).of_classes()
        return about | ({"labels": classes.plain()} if classes else {})

    def calibrate(self, task: str, variant: str, method: str, seed: int) -> Job:
        train, settings = self.train(task, variant, method, seed), self.settings(task, variant, method, seed)
        inputs = {"run": train.output("run"), **self.images(settings, self.arms[task][variant].train, True)}
        plugins = (*train.plugins, *task_of(task).modules("scoring", "calibrators"))
        return self.add("calibrate", train.labels, self.sampling, inputs, plugins)

    def evaluate(self, task: str, variant: str, method: str, seed: int, dataset: str) -> Job:
        train, scoring = self.train(task, variant, method, seed), self.params.scoring
        settings, trained_on = self.settings(task, variant, method, seed), self.arms[task][variant].train
        labels, images = train.labels | {"dataset": dataset}, self.images(settings, dataset, False)
        infer = self.add("infer", labels, self.sampling, {"run": train.output("run"), **images}, train.plugins)
        decompose = self.add("decompose", labels, {}, {"moments": infer.output("moments")})
        references = self._read("superpixels", {"task": task, "dataset": dataset}, {"patches": scoring.patches})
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


def _from_catalogue(dataset: str, *keys: str) -> dict[str, Any]:
    known = catalogue().sets.get(dataset)
    return {key: getattr(known, key) for key in keys if known and getattr(known, key)}


def model_plugins(settings: RunSettings) -> tuple[str, ...]:
    return (
        *task_of(settings.task).modules("targets", "objective"),
        *settings.network.modules,
        *(f"denseuq.methods.{axis}.{kind}" for axis, kind in settings.method.kinds.items()),
        *([weights.module] if isinstance(weights := settings.method.weights, PluginWeights) else []),
    )
