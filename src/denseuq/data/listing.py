"""This module lists the images that a user names: files, folders of them, data folders or COCO files."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from denseuq.config.labels import Labels, Window
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings
from denseuq.data.layouts import coco_images, coco_pairs, conversion_advice, layout_of, suffix_of_masks
from denseuq.data.pairs import by_stem, list_files, name_of, normalised, note_passed_over
from denseuq.data.splits import tested_part, trained_part
from denseuq.errors import FileError, InputError


def find_images(
    sources: Sequence[Path], findings: Findings, *, to_learn_from: bool = False
) -> dict[Path, Window | None]:
    """Return each image with any window that its folder declares.

    A split folder gives its test images, or with `to_learn_from` its training images.
    """
    images = dict[Path, tuple[Path, Window | None]]()  # by absolute path, so that each is listed once
    for source in sources:
        if not source.exists():
            findings.problem(source, "no such file or folder")
            continue
        part = trained_part(source) if to_learn_from else tested_part(source)
        labels = read_declarations(part, findings)
        if part.suffix.lower() == ".json" and (drawn := coco_images(part)):
            found = [pair.image for pair in coco_pairs(drawn, findings)]
        else:
            found = _images_in(part, labels, to_learn_from, findings) if part.is_dir() else [source]
        if not found:
            advice = conversion_advice([part / "images", part])
            findings.problems.append(advice or FileError(source, "holds no images"))
        images |= {path.absolute(): (path, labels.window) for path in found}
    return dict(images.values())


def _images_in(folder: Path, labels: Labels, to_learn_from: bool, findings: Findings) -> list[Path]:
    """Return a folder's images without its masks. Files that only seem to be masks are kept unless `to_learn_from`."""
    if sides := layout_of(folder):
        folder = sides[0]
    elif (folder / "images").is_dir() and not list_files(folder):
        folder = folder / "images"
    files = list_files(folder)
    note_passed_over(folder, files, findings)
    if sides:
        return files
    suffix = labels.mask_suffix
    if not suffix and to_learn_from:
        if suffix := suffix_of_masks(by_stem(files)):
            findings.warn(folder, f"its files that end in {suffix} seem to be masks; ignored")
    elif not suffix:
        with suppress(InputError):  # several endings need not be masks at all
            if ending := suffix_of_masks(by_stem(files)):
                cure = f"if they are masks, add `mask_suffix: {ending}` to dataset.yaml"
                findings.warn(folder, f"its files that end in {ending} are taken for images; {cure}")
    return [path for path in files if not (suffix and name_of(path).endswith(normalised(suffix)))]
