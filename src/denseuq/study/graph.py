"""The jobs from raw data to per-image statistics, each with exactly the settings that it depends on."""

from functools import cache
from pathlib import Path
from typing import Any

from denseuq.config.params import Params
from denseuq.config.run import RunSettings
from denseuq.data.catalogue import locate
from denseuq.study.job import Input, Job
from denseuq.study.layout import Layout
from denseuq.tasks import module_name


class Graph:
    """Asking for a job adds it, after all that it needs. So `jobs` is in an order in which they can run."""

    def __init__(self, params: Params) -> None:
        self.params = params
        self.study = params.studies[params.study]
        self.layout = Layout(params.study, params.cache, params.keep_maps)
        self.jobs: dict[str, Job] = {}
        self._locate = cache(locate)

    def add(
        self,
        stage: str,
        labels: dict[str, Any],
        params: dict[str, Any],
        inputs: dict[str, Input],
        plugins: tuple[str, ...] = (),
    ) -> Job:
        name = "/".join(f"seed{value}" if key == "seed" else value for key, value in labels.items()) or "all"
        outputs, kept = self.layout.outputs(stage, name), self.layout.is_kept(stage)
        job = Job(stage, name, labels, params, inputs, outputs, kept, plugins)
        return self.jobs.setdefault(job.id, job)

    def _raw(self, dataset: str) -> Input:
        if dataset in self.params.scenes:
            return self.add("generate", {"dataset": dataset}, self.params.scenes[dataset].plain(), {}).output("folder")
        return Input(self._locate(self.params.data, dataset) or self.params.data / dataset)

    def _read(self, stage: str, task: str, dataset: str, params: dict[str, Any]) -> Job:
        limit = self.study.limit.train if dataset == self.study.tasks[task].train else self.study.limit.test
        labels, plugins = {"task": task, "dataset": dataset}, (module_name(task, "targets"),)
        return self.add(stage, labels, params | {"limit": limit}, {"data": self._raw(dataset)}, plugins)

    def _encoder(self, task: str) -> dict[str, Input]:
        network = self.params.setup(self.params.study, task).network
        if network.pretrained is None:
            return {}
        folder = Path(network.pretrained.name)
        inputs = {"folder": Input(folder)} if folder.is_dir() else {}
        job = self.add("weights", {"task": task, "variant": network.variant}, network.pretrained.plain(), inputs)
        return {"encoder": job.output("encoder")}

    def _images(self, task: str, dataset: str) -> dict[str, Input]:
        """A set's prepared images and, under a frozen encoder, their features."""
        setup = self.params.setup(self.params.study, task)
        network = setup.network
        inputs = {"prepared": self._read("prepare", task, dataset, {"size": list(network.size)}).output("prepared")}
        views = setup.cached_views if dataset == self.study.tasks[task].train else ("plain",)
        if network.pretrained and network.frozen and views:
            labels = {"task": task, "variant": network.variant, "dataset": dataset}
            params = {
                "encoder": network.pretrained.plain(),
                "views": list(views),
                "precision": setup.training.precision,
            }
            inputs["features"] = self.add("encode", labels, params, inputs | self._encoder(task)).output("features")
        return inputs

    def train(self, task: str, method: str, seed: int) -> Job:
        settings = self.params.run(self.params.study, task, method, seed)
        labels = {"task": task, "variant": settings.network.variant, "method": method, "seed": seed}
        dataset = self.study.tasks[task].train
        inputs = {
            f"source{number}": self.train(task, str(settings.method.of), source_seed).output("run")
            for number, source_seed in enumerate(settings.source_seeds)
        }
        if settings.method.trains:
            inputs |= self._images(task, dataset) | self._encoder(task)
        return self.add("train", labels, settings.plain(), inputs, _model_plugins(settings))

    def evaluate(self, task: str, method: str, seed: int, dataset: str) -> Job:
        train, scoring = self.train(task, method, seed), self.params.scoring
        labels, images = train.labels | {"dataset": dataset}, self._images(task, dataset)
        infer = self.add("infer", labels, {}, {"run": train.output("run"), **images}, train.plugins)
        decompose = self.add("decompose", labels, {}, {"moments": infer.output("moments")})
        references = self._read("superpixels", task, dataset, {"patches": scoring.patches.plain()})
        inputs = {
            "maps": decompose.output("maps"),
            "references": references.output("references"),
            "prepared": images["prepared"],
        }
        params = {
            "thresholds": scoring.plain().get("thresholds"),
            "gallery": scoring.gallery,
            "trained_on": self.study.tasks[task].train,
            "generated": dataset in self.params.scenes,
        }
        return self.add("evaluate", labels, params, inputs, (module_name(task, "scoring"),))


def _model_plugins(settings: RunSettings) -> tuple[str, ...]:
    return (
        module_name(settings.task, "objective"),
        f"denseuq.networks.encoders.{settings.network.encoder.kind}",
        f"denseuq.networks.decoders.{settings.network.decoder.kind}",
        *(f"denseuq.methods.{axis}.{kind}" for axis, kind in settings.method.kinds.items()),
    )
