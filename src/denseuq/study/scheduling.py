"""What the rules of release fea731d call. `denseuq init` copied them into users' projects, where they live on."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from snakemake.io import directory, temp

from denseuq.study.layout import FOLDERS, SUMMARIES, TEMPORARY
from denseuq.study.rules import StudyRules

if TYPE_CHECKING:
    from snakemake.io import Wildcards


class Schedule(StudyRules):
    def inputs(self, stage: str) -> Callable[["Wildcards"], list[str]]:
        return lambda wildcards: list(self._edges(stage, wildcards).values())

    def outputs(self, stage: str) -> dict[str, str]:
        flag = temp if stage in TEMPORARY and not self.layout.is_kept(stage) else str
        paths = self.layout.outputs(stage)
        return {role: (directory if role in FOLDERS else flag)(str(path)) for role, path in paths.items()}

    def log(self, stage: str) -> str:
        return str(self.layout.log(f"{stage}/{'all' if stage in SUMMARIES else '{name}'}"))

    def params(self, stage: str) -> dict[str, Callable[..., str]]:
        return {"command": self.job_command, "why": self.why}
