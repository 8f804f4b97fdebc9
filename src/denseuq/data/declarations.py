"""In dataset.yaml, a folder declares what its files cannot say.

The file lies in the data folder, holds for all of its splits, and may have up to {LARGEST_BYTES} bytes. Every key is
optional, and so is its `version`.

The options `--num-classes`, `--ignore-index` and `--depth-scale` override the file, and so do the keys under
`datasets.NAME` in params.yaml. A study counts these keys among its settings, so repeat them in params.yaml if its
results are to be verified without the data.
"""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path

from denseuq.config.labels import Labels
from denseuq.config.yaml_reading import parse_yaml
from denseuq.data.decathlon import DESCRIPTION, described_in
from denseuq.data.findings import Findings
from denseuq.data.layouts import SIDE_BY_SIDE
from denseuq.data.pairs import DECLARATIONS
from denseuq.data.splits import split_called
from denseuq.errors import InputError, check_format

FORMAT = "denseuq-dataset"
VERSION = 2
LARGEST_BYTES = 2 * 10**6
SIDES = {name for sides in SIDE_BY_SIDE for name in sides}


def declarations_file(path: Path, is_side: bool = False, names: Sequence[str] = DECLARATIONS) -> Path | None:
    """Return the nearest dataset.yaml. A folder of images, of targets or of one split shares its parent's."""
    folder = path.parent if path.is_file() else path
    while folder.is_dir():
        if found := next((folder / name for name in names if (folder / name).is_file()), None):
            return found
        name = folder.name if folder.name not in ("", "..") else folder.resolve().name
        if not (is_side or name in SIDES or split_called(name.removesuffix("annot"))):
            break
        folder = folder.parent if folder.name == name else folder / ".."
        is_side = False
    return None


def read_declarations(path: Path, findings: Findings, is_side: bool = False, keys: Collection[str] = ()) -> Labels:
    """Read the dataset.yaml that holds for a path. With `is_side`, it is a folder of images or of targets.

    Any dataset.json fills in those of `keys` that are left open.
    """
    file = declarations_file(path, is_side)
    labels = _read_yaml(file, findings) if file else Labels()
    if not keys or not (description := declarations_file(path, is_side, [DESCRIPTION])):
        return labels
    has_classes = labels.num_classes or labels.class_mapping or "class_names" not in keys
    left_open = set(keys) - ({"class_names"} if has_classes else set()) - ({"normalise"} if labels.window else set())
    described = {key: value for key, value in described_in(description, labels.channels).items() if key in left_open}
    return Labels.read(described | labels.plain(), description)


def _read_yaml(file: Path, findings: Findings) -> Labels:
    if file.stat().st_size > LARGEST_BYTES:
        raise InputError(f"{file}: is larger than {LARGEST_BYTES // 10**6} MB; give many groups as a pattern")
    # A line that was copied from a web page may have a no-break space after its colon.
    values = parse_yaml(file.read_bytes().replace(":\N{NO-BREAK SPACE}".encode(), b": "), file)
    values = {} if values is None else values
    if not isinstance(values, dict):
        raise InputError(f"{file}: must hold lines of the form `key: value`, with a space after the colon")
    # YOLO and Hydra have files of the same name.
    keys = [*Labels.model_fields, "version"]
    if values and not any(get_close_matches(str(key), keys, cutoff=0.8) for key in values):
        findings.warn(file, f"has none of denseuq's keys, which are {', '.join(Labels.model_fields)}; ignored")
        return Labels()
    check_format(file, {"format": values.pop("format", FORMAT), "version": values.pop("version", 1)}, FORMAT, VERSION)
    if empty := [key for key, value in values.items() if value is None and key in Labels.model_fields]:
        raise InputError(f"{file}: {empty[0]} has no value; give one, or remove it. A colour with a # needs quotes")
    return Labels.read(values, file)
