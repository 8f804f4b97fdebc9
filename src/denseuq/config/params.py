"""This module holds the whole of params.yaml, and the checks that span its blocks."""

from pathlib import Path
from typing import Self

from pydantic import Field, NonNegativeFloat, model_validator

from denseuq.config.experiments import EXPERIMENTS, Claims, Experiments
from denseuq.config.method import Method
from denseuq.config.recipe import Recipe, Setup
from denseuq.config.run import RunSettings
from denseuq.config.section import Name, Place, Section, merged
from denseuq.config.study import Arm, Cluster, Folder, Scenes, Scoring, Study
from denseuq.errors import InputError, unknown
from denseuq.tasks.registry import known_task, task_of

TASK_SPECIFIC_KEYS = {
    *("label_smoothing", "guided_smoothing", "edge_weight", "variance_folds"),
    *("pseudo_labels", "smoothness", "left_out_classes"),
}


class Params(Section):
    study: Name
    """The study that runs unless `--config study=NAME` names another."""
    data: Place = Path("data")
    """The folder that holds the data sets and receives the downloads."""
    cache: Place = Path("cache")
    """The folder for all that can be computed again. It is safe to delete between runs."""
    keep_maps: bool = False
    """Keep the maps of every test image under `maps/`, at the network's size."""
    tracking: bool = True
    """Copy the runs to MLflow."""
    checkpoint_minutes: NonNegativeFloat = 5
    """The time between the checkpoints of a training, or of the scoring of a test set."""
    cluster: Cluster | None = None
    """The SLURM site. It is usually set in `profiles/slurm/site.yaml`."""
    studies: dict[Name, Study]
    """The studies, by name."""
    methods: dict[Name, Method]
    """The methods, by name."""
    recipes: dict[Name, Recipe]
    """The recipes, by name."""
    datasets: dict[Name, Folder] = Field(default_factory=dict)
    """Data folders of your own, by name."""
    scenes: dict[Name, Scenes] = Field(default_factory=dict)
    """Generated data sets, by name."""
    scoring: Scoring = Scoring()
    """How a study scores its predictions."""
    experiments: Experiments = Experiments()
    """What the experiments vary."""
    claims: Claims = Claims()
    """The bounds behind each verdict."""

    @property
    def recipe(self) -> str:
        """Return the name of the chosen study's recipe."""
        return self._recipe_of(self.study)

    def _recipe_of(self, study: str) -> str:
        return self.studies[study].recipe or study

    def setup(self, recipe: str, task: str, variant: str | None = None) -> Setup:
        """Return a recipe's network and training, with its changes for the task and then for any variant."""
        if recipe not in self.recipes:
            raise unknown("recipe", recipe, self.recipes)
        own = self.recipes[recipe]
        values = own.plain()
        for_the_task = {key: change for key, change in own.tasks.get(known_task(task), {}).items() if key != "methods"}
        values = merged({key: values[key] for key in Setup.model_fields}, for_the_task)
        if variant is None:
            return Setup.read(values, f"recipes.{recipe}.tasks.{task}")
        if variant not in own.variants:
            raise InputError(f"recipes.{recipe}.variants: {unknown('variant', variant, own.variants)}")
        values = merged(merged(values, own.variants[variant]), {"network": {"variant": variant}})
        return Setup.read(values, f"recipes.{recipe}.variants.{variant}")

    def arms(self, task: str) -> dict[str, Arm]:
        """Return the chosen study's arms for a task, each a network with its data sets, by the network's name."""
        arms = self.studies[self.study].tasks.get(task, [])
        return {arm.variant or self.setup(self.recipe, task).network.label: arm for arm in arms}

    def run(self, recipe: str, task: str, method: str, seed: int, variant: str | None = None) -> RunSettings:
        """Return one training's settings: the recipe, its changes for the task and the variant, and the method's."""
        if method not in self.methods:
            raise unknown("method", method, self.methods)
        values = self.setup(recipe, task, variant).plain()
        methods = self._methods_for(recipe, task)
        own = methods[method]
        if own.of and own.of not in methods:
            raise InputError(f"methods.{method}.of: {unknown('method', own.of, methods)}")
        source = methods[own.of] if own.of else None
        for changes in (source.training if source else None), own.training:
            values = merged(values, {"training": changes or {}})
        try:
            axes = (own.completed(source) if source else own).model_copy(update={"training": None})
        except ValueError as error:
            raise InputError(f"methods.{method}: {error}") from None
        if source and "validation_fraction" in (own.training or ()):
            raise InputError(f"methods.{method}: must hold out the images that '{own.of}' does; set the fraction there")
        if source and "probability_readout" in (own.training or ()):
            raise InputError(f"methods.{method}: has the readouts of '{own.of}'; set probability_readout there")
        if values["network"]["encoder"]["kind"] == "module":  # it gives the task's channels once
            values["training"]["probability_readout"] = False
        values["training"] = task_of(task).with_its_readouts(values["training"])
        values |= {"task": task, "method_name": method, "seed": seed, "method": axes}
        return RunSettings.read(values, f"methods.{method}")

    def _methods_for(self, recipe: str, task: str) -> dict[str, Method]:
        """Return every method, with the recipe's changes to it for this task."""
        place = f"recipes.{recipe}.tasks.{task}.methods"
        methods = dict(self.methods)
        changes = self.recipes[recipe].tasks.get(task, {}).get("methods", {})
        for name, change in changes.items():
            if name not in methods:
                raise InputError(f"{place}: {unknown('method', name, methods)}")
            if not isinstance(change, dict):
                raise InputError(f"{place}.{name}: give a block of changes, as in {{latent: {{evidence: 100}}}}")
            methods[name] = Method.read(merged(methods[name].plain(), change), f"{place}.{name}")
        return methods

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        """Raise if a name refers to nothing, or if a study or a method gives settings that cannot run."""
        if self.study not in self.studies:
            raise unknown("study", self.study, self.studies)
        for name, study in self.studies.items():
            recipe = self._recipe_of(name)
            if recipe not in self.recipes:
                cure = "" if study.recipe else ". A study that names no `recipe` takes the one of its own name"
                raise InputError(f"studies.{name}.recipe: {unknown('recipe', recipe, self.recipes)}{cure}")
            for task in self.recipes[recipe].tasks:
                self.setup(recipe, task)
                self._methods_for(recipe, task)
            for task, arms in study.tasks.items():
                self._check_arms(name, task, arms)
            self._check_experiments(name)
        if taken := self.datasets.keys() & self.scenes.keys():
            raise InputError(f"datasets.{min(taken)}: that name is taken under `scenes`")
        for name, scenes in self.scenes.items():
            if scenes.photographs in self.scenes:
                raise InputError(f"scenes.{name}.photographs: name a benchmark, or a folder under `datasets`")
        task, arms = next(iter(self.studies[self.study].tasks.items()))
        for name, method in self.methods.items():
            # A method may be for other tasks than this one.
            specific = TASK_SPECIFIC_KEYS.intersection(method.training or ())
            if all(f"training.{key}" in task_of(task).own_settings for key in specific):
                self.run(self.recipe, task, name, 0, arms[0].variant)
        if self.claims.method not in self.methods:
            raise InputError(f"claims.method: {unknown('method', self.claims.method, self.methods)}")
        return self

    def _check_experiments(self, study: str) -> None:
        for task, others in self.studies[study].experiments.shifted_to.items():
            for arm in self.studies[study].tasks.get(known_task(task), ()):
                if arm.train in others:
                    raise InputError(f"studies.{study}.experiments.shifted_to: {task} is trained on {arm.train}")
        subjects = self.studies[study].experiments
        if lacking := subjects.left_out.keys() - subjects.left_out_classes.keys():
            raise InputError(f"studies.{study}.experiments.left_out_classes: name the classes for {min(lacking)}")
        for experiment in "compared", *EXPERIMENTS:
            for task, methods in getattr(subjects, experiment).items():
                known_task(task)
                if lacking := set(methods) - set(self.methods):
                    error = unknown("method", min(lacking), self.methods)
                    raise InputError(f"studies.{study}.experiments.{experiment}: {error}")

    def _check_arms(self, study: str, task: str, arms: list[Arm]) -> None:
        place = f"studies.{study}.tasks.{task}"
        networks = set()
        for arm in arms:
            methods = [*self.studies[study].methods, *(arm.methods or ())]
            if lacking := set(methods) - set(self.methods):
                raise unknown("method", min(lacking), self.methods)
            networks.add(self.run(self._recipe_of(study), task, methods[0], 0, arm.variant).network.label)
            if arm.train in arm.test:
                raise InputError(f"{place}: {arm.train} is both trained and tested on")
        if len(networks) < len(arms):
            raise InputError(f"{place}: give each entry a `variant` of its own, which names its runs")
