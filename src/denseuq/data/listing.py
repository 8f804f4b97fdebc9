"""This module lists the images that a user names: files, folders of them, data folders or COCO files."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from denseuq.config.labels import Labels, Window
from denseuq.data.decathlon import DESCRIPTION
from denseuq.data.declarations import declarations_file, read_declarations
from denseuq.data.findings import Findings
from denseuq.data.layouts import (
    cases_of_modalities,
    coco_images,
    coco_pairs,
    conversion_advice,
    layout_of,
    suffix_of_masks,
)
from denseuq.data.modalities import ImageFiles, by_case, lacks_a_modality
from denseuq.data.pairs import by_stem, list_files, name_of, normalised, note_passed_over
from denseuq.data.splits import tested_part, trained_part
from denseuq.data.volumes import holds_single_images, is_series
from denseuq.errors import FileError, InputError
from denseuq.work import grouped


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
            is_one = not part.is_dir() or (is_series(part) and not holds_single_images(part))
            found = [source] if is_one else _images_in(part, labels, to_learn_from, findings)
        if not found:
            advice = conversion_advice([part / "images", part])
            findings.problems.append(advice or FileError(source, "holds no images"))
        images |= {path.absolute(): (path, labels.window) for path in found}
    return dict(images.values())


def as_cases(paths: Iterable[Path], files: int, findings: Findings) -> list[ImageFiles]:
    """Return the images that these files make, for a model that takes so many for each.

    With one file, its number goes only in a folder that is laid out as nnU-Net's, since frames are numbered too.
    """
    images = list[ImageFiles]()
    for folder, own in grouped(paths, lambda path: path.parent).items():
        cases = by_case(own) or []
        if files == 1 and not (len(cases) == len(own) and _is_numbered_by_modality(folder, own)):
            images += map(ImageFiles.of, own)
            continue
        for case in cases or map(ImageFiles.of, own):
            if lacks_a_modality(case, files):
                findings.problem(case.path, f"its case needs one file for each number from _0000 to _{files - 1:04}")
            else:
                images.append(case)
    return images


def _is_numbered_by_modality(folder: Path, files: list[Path]) -> bool:
    """Return whether a folder's targets, or else its name or its dataset.json, show that it is nnU-Net's."""
    if (sides := layout_of(folder.absolute().parent)) and sides[0].name == folder.name:
        return bool(cases_of_modalities(files, [sides[1]], Findings()))
    return folder.name in ("imagesTr", "imagesTs") or bool(declarations_file(folder, True, [DESCRIPTION]))


def _images_in(folder: Path, labels: Labels, to_learn_from: bool, findings: Findings) -> list[Path]:
    """Return a folder's images without its masks. Files that only seem to be masks are kept unless `to_learn_from`."""
    if sides := layout_of(folder):
        folder = sides[0]
    elif not list_files(folder):
        folder = next(filter(Path.is_dir, (folder / name for name in ("images", "imagesTs", "imagesTr"))), folder)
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
