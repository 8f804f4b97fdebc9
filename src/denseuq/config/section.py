"""Every block of settings is a `Section`, which refuses unknown keys and names the key in each error."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError, model_validator

from denseuq.errors import InputError, check_format, unknown
from denseuq.files import read_json, write_json

# Names become parts of paths and of shell commands.
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.+-]*$")]
PATTERNS = {
    "module": "name it denseuq_ and then letters, digits or _",
    "factory": "write file:function, where the file's name starts with denseuq_, as in denseuq_unet:build",
}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            misspelt = [key for key in values if key not in cls.model_fields]
            if misspelt:
                raise InputError("; ".join(str(unknown("key", str(k), cls.model_fields)) for k in misspelt))
            for key, value in values.items():
                if isinstance(value, bool) and cls.model_fields[key].annotation in (int, float):
                    raise InputError(f"{key}: expected a number, not yes or no")
        return values

    @classmethod
    def read(cls, values: Any, source: object) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError("\n".join(f"{source}: {_describe(p)}" for p in error.errors())) from None

    @classmethod
    def read_stored(cls, path: Path, name: str, version: int) -> Self:
        """Read the settings from a JSON file of this format, at this version or an earlier one."""
        values = read_json(path)
        check_format(path, values, name, version)
        return cls.read({key: value for key, value in values.items() if key not in ("format", "version")}, path)

    def store(self, path: Path, name: str, version: int) -> None:
        write_json(path, {"format": name, "version": version, **self.plain()})

    def plain(self) -> dict[str, Any]:
        """Return the settings as JSON values, without the options that are unset."""
        return self.model_dump(mode="json", exclude_none=True)


def as_plain(value: object) -> Any:
    """Return settings, or a mapping that holds some, as JSON values."""
    if isinstance(value, Section):
        return value.plain()
    if isinstance(value, Mapping):
        return {key: as_plain(inner) for key, inner in value.items()}
    return value


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "string_pattern_mismatch":
        message = PATTERNS.get(key.rpartition(".")[2], "a name may hold only letters, digits and _ . + -")
    if not isinstance(problem["input"], Mapping | list):
        message += f" (got {problem['input']!r})"
    return f"{key}: {message}" if key else message


def merged(base: Mapping[str, Any], changes: Mapping[Any, Any]) -> dict[str, Any]:
    """Return `base` with nested `changes` applied.

    A block that changes its `kind` is replaced whole, and one that changes its `name` loses the old `revision`.
    """
    result = dict(base)
    for key, new in changes.items():
        old: Any = result.get(key)
        are_blocks = isinstance(old, Mapping) and isinstance(new, Mapping)
        if are_blocks and new.get("kind", old.get("kind")) == old.get("kind"):
            renamed = new.get("name", old.get("name")) != old.get("name")
            new = merged({k: v for k, v in old.items() if not (renamed and k == "revision")}, new)
        result[key] = new
    return result
