"""A column is the heading under which a table shows a score."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    label: str
    group: str = ""
    decimals: int = 3

    @property
    def title(self) -> str:
        return f"{self.group} {self.label}".strip()


Columns = Mapping[str, Column]  # by score
