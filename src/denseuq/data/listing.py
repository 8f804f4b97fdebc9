"""The images that a user names: files, folders of them, data folders or COCO files."""

from collections.abc import Callable, Sequence
from pathlib import Path

from denseuq.config.labels import Window
from denseuq.data.coco_layout import coco_images, coco_pairs
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings
from denseuq.data.layouts import layout_of
from denseuq.data.pairs import list_files, name_of, note_passed_over
from denseuq.data.splits import tested_part


def find_images(
    sources: Sequence[Path], findings: Findings, part_of: Callable[[Path], Path] = tested_part
) -> dict[Path, Window | None]:
    """Each with any window that its folder declares. `part_of` chooses among the splits of a folder."""
    images = dict[Path, tuple[Path, Window | None]]()
    for source in sources:
        if not source.exists():
            findings.problem(source, "no such file or folder")
            continue
        part, found = part_of(source), [source]
        labels = read_declarations(part, findings)
        if part.suffix.lower() == ".json" and (drawn := coco_images(part)):
            found = [pair.image for pair in coco_pairs(drawn, findings)]
        elif part.is_dir():
            sides = layout_of(part)
            has_images_inside = (part / "images").is_dir() and not list_files(part)
            folder = sides[0] if sides else part / "images" if has_images_inside else part
            note_passed_over(folder, found := list_files(folder), findings)
            if labels.mask_suffix and not sides:
                found = [path for path in found if not name_of(path).endswith(labels.mask_suffix)]
        if not found:
            findings.problem(source, "holds no images")
        images |= {path.absolute(): (path, labels.window) for path in found}
    return dict(images.values())
