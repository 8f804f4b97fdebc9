"""The whole of params.yaml, and the checks that span its blocks."""

from pathlib import Path
from typing import Self

from pydantic import Field, NonNegativeFloat, model_validator

from denseuq.config.cluster import Cluster
from denseuq.config.method import Method
from denseuq.config.recipe import Recipe, Setup
from denseuq.config.run import RunSettings, known_task
from denseuq.config.section import Name, Section, merged
from denseuq.config.study import Scenes, Scoring, Study
from denseuq.errors import InputError, unknown


class Params(Section):
    study: Name
    data: Path = Path("data")
    cache: Path = Path("cache")
    keep_maps: bool = False
    tracking: bool = True
    checkpoint_minutes: NonNegativeFloat = 5
    cluster: Cluster | None = None
    studies: dict[Name, Study]
    methods: dict[Name, Method]
    recipes: dict[Name, Recipe]
    scenes: dict[Name, Scenes] = Field(default_factory=dict)
    scoring: Scoring = Scoring()

    def setup(self, recipe: str, task: str) -> Setup:
        if recipe not in self.recipes:
            raise unknown("recipe", recipe, self.recipes)
        values = self.recipes[recipe].plain()
        changes = values.pop("tasks").get(known_task(task), {})
        return Setup.read(merged(values, changes), f"recipes.{recipe}.tasks.{task}")

    def run(self, recipe: str, task: str, method: str, seed: int) -> RunSettings:
        """The recipe, then its changes for the task, then the method's."""
        if method not in self.methods:
            raise unknown("method", method, self.methods)
        values = self.setup(recipe, task).plain()
        own = self.methods[method]
        source = self._source(method)
        for changes in (source.training if source else None), own.training:
            values = merged(values, {"training": changes or {}})
        try:
            axes = (own.completed(source) if source else own).model_copy(update={"training": None})
        except ValueError as error:
            raise InputError(f"methods.{method}: {error}") from None
        values |= {"task": task, "method_name": method, "seed": seed, "method": axes}
        return RunSettings.read(values, f"methods.{method}")

    def _source(self, method: str) -> Method | None:
        name = self.methods[method].of
        if name and name not in self.methods:
            raise InputError(f"methods.{method}.of: {unknown('method', name, self.methods)}")
        return self.methods[name] if name else None

    @model_validator(mode="after")
    def _references_hold(self) -> Self:
        if self.study not in self.studies:
            raise unknown("study", self.study, self.studies)
        for name, study in self.studies.items():
            if name not in self.recipes:
                raise InputError(f"studies.{name} needs a recipe of the same name: add recipes.{name}")
            for task in [*study.tasks, *self.recipes[name].tasks]:
                for method_name in [*study.methods, *self.methods]:
                    self.run(name, task, method_name, seed=0)
            for task, sets in study.tasks.items():
                for method_name in sets.methods or ():
                    self.run(name, task, method_name, seed=0)
                if sets.train in sets.test:
                    raise InputError(f"studies.{name}.tasks.{task}: {sets.train} is both trained and tested on")
        return self
