"""The images that a user names: files, folders of them, data folders or COCO files."""

from collections.abc import Sequence
from pathlib import Path

from denseuq.config.labels import Window
from denseuq.data.coco_layout import coco_images, coco_pairs
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings
from denseuq.data.layouts import layout_of, suffix_of_masks
from denseuq.data.pairs import by_stem, list_files, name_of, note_passed_over
from denseuq.data.splits import tested_part, trained_part


def find_images(
    sources: Sequence[Path], findings: Findings, *, to_learn_from: bool = False
) -> dict[Path, Window | None]:
    """Each with any window that its folder declares. A split folder gives its test images, unless `to_learn_from`."""
    images = dict[Path, tuple[Path, Window | None]]()
    for source in sources:
        if not source.exists():
            findings.problem(source, "no such file or folder")
            continue
        part, found = (trained_part if to_learn_from else tested_part)(source), [source]
        labels = read_declarations(part, findings)
        if part.suffix.lower() == ".json" and (drawn := coco_images(part)):
            found = [pair.image for pair in coco_pairs(drawn, findings)]
        elif part.is_dir():
            sides = layout_of(part)
            has_images_inside = (part / "images").is_dir() and not list_files(part)
            folder = sides[0] if sides else part / "images" if has_images_inside else part
            note_passed_over(folder, found := list_files(folder), findings)
            suffix = None if sides else labels.mask_suffix
            if to_learn_from and not (sides or suffix) and (suffix := suffix_of_masks(by_stem(found))):
                findings.warn(folder, f"its files that end in {suffix} seem to be masks; ignored")
            found = [path for path in found if not (suffix and name_of(path).endswith(suffix))]
        if not found:
            findings.problem(source, "holds no images")
        images |= {path.absolute(): (path, labels.window) for path in found}
    return dict(images.values())
