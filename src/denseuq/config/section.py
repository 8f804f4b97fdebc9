"""Every block of settings is a `Section`, which refuses unknown keys and names the key in each error."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints, ValidationError, model_validator

from denseuq.errors import InputError, check_format, unknown
from denseuq.files import read_json, write_json

# Names become parts of paths and of shell commands.
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.+-]*$")]
PATTERNS = {
    "module": "name it denseuq_ and then letters, digits or _",
    "factory": "write file:function, where the file's name starts with denseuq_, as in denseuq_unet:build",
}
# What to say in place of pydantic's words, for each kind of its errors.
CURES = {
    "string_type": "expected text; put quotes around a name that looks like a number, or is yes, no, on, off or null",
    "int_parsing": "expected a whole number, with no comma, space or unit",
    "float_parsing": "expected a number, with a decimal point and no comma, space or unit",
    "list_type": "expected a list in brackets, as in [a, b]",
    "tuple_type": "expected a list in brackets, as in [a, b]",
}
NO_VALUE = "has no value; give one, or remove it. Text with a # needs quotes, and so do ~ and null"


def _as_place(path: Path) -> Path:
    """Expand a path's ~, and raise if it would make a folder that is literally called $SCRATCH or C:."""
    if re.search(r"\$[{\w]|%\w+%", str(path)):
        raise ValueError("variables are not expanded here; write the path out")
    if os.name != "nt" and re.search(r"\\|^[A-Za-z]:", str(path)):
        raise ValueError("is a Windows path; write it with /, and under WSL with /mnt/c/ for C:")
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError("there is no such home folder; yours is ~/") from None


Place = Annotated[Path, AfterValidator(_as_place)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="wrap")
    @classmethod
    def _check_keys(cls, values: Any, validate: Callable[[Any], Self]) -> Self:
        if not isinstance(values, Mapping):
            return validate(values)
        fields = cls.model_fields
        if misspelt := [key for key in values if key not in fields]:
            raise InputError("; ".join(str(unknown("key", str(key), fields)) for key in misspelt))
        section = validate(values)
        for key, value in values.items():
            if mistake := _lost_in_reading(value, getattr(section, key)):
                raise InputError(f"{key}: {mistake}")
        return section

    @classmethod
    def read(cls, values: Any, source: object) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError("\n".join(f"{source}: {_describe(p)}" for p in error.errors())) from None

    @classmethod
    def read_stored(cls, path: Path, name: str, version: int) -> Self:
        """Read the settings from a JSON file of this format, at this version or an earlier one."""
        return cls.read(stored_values(path, name, version), path)

    def store(self, path: Path, name: str, version: int) -> None:
        write_json(path, {"format": name, "version": version, **self.plain()})

    def plain(self) -> dict[str, Any]:
        """Return the settings as JSON values, without the options that are unset."""
        return self.model_dump(mode="json", exclude_none=True)


def stored_values(path: Path, name: str, version: int) -> dict[str, Any]:
    """Return what a JSON file holds beside its format and version, after checking those two."""
    values = read_json(path)
    check_format(path, values, name, version)
    return {key: value for key, value in values.items() if key not in ("format", "version")}


def _lost_in_reading(given: object, read: object) -> str | None:
    """Return the mistake if pydantic has taken yes or no for a number, or two keys such as 7 and 07 for one."""
    if given is read:
        return None
    if isinstance(given, bool) and not isinstance(read, bool):
        return "expected a number, not yes or no"
    if isinstance(given, Mapping) and isinstance(read, Mapping):
        if len(read) < len(given):
            return "a key is given twice, in two spellings"
        return _lost_in_reading(list(given.values()), list(read.values()))
    if isinstance(given, list | tuple) and isinstance(read, list | tuple):
        return next(filter(None, map(_lost_in_reading, given, read)), None)
    return None


def as_plain(value: object) -> Any:
    """Return settings, or a mapping that holds some, as JSON values."""
    if isinstance(value, Section):
        return value.plain()
    if isinstance(value, Mapping):
        return {key: as_plain(inner) for key, inner in value.items()}
    return value


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["input"] is None:
        return f"{key}: {NO_VALUE}" if key else NO_VALUE
    message = CURES.get(problem["type"], problem["msg"].removeprefix("Value error, "))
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
