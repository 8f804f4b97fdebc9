"""The files that `denseuq score` compares: predictions, their targets, and the images behind them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from denseuq.data.annotators import annotator_folders, match_annotators
from denseuq.data.coco import CocoImage
from denseuq.data.coco_layout import coco_images, photograph_of
from denseuq.data.findings import Findings
from denseuq.data.layouts import SIDE_BY_SIDE, layout_of, listed_targets
from denseuq.data.other_formats import conversion_advice
from denseuq.data.pairs import ARRAY, IMAGE_SUFFIXES, ByStem, Pair, by_stem, list_files, match
from denseuq.data.sources import Source
from denseuq.errors import InputError
from denseuq.io.arrays import is_arrays


def prediction_files(predictions: Path) -> list[Path]:
    """Return the files of a folder that may be predictions."""
    return list_files(predictions, suffixes=IMAGE_SUFFIXES | {".npz"})


def scored_pairs(predictions: Path, targets: Path, mask_suffix: str | None, findings: Findings) -> list[Pair]:
    """Each has its prediction in place of an image. An .npz goes before a picture of the same stem."""
    files = by_stem(prediction_files(predictions))
    if not files:
        raise conversion_advice([predictions]) or InputError(f"{predictions}: holds no .npz, .npy or image files")
    annotators = {folder.name: listed_targets(folder, files, mask_suffix, findings) for folder in _annotators(targets)}
    found = {} if annotators else _targets(targets, files, mask_suffix, findings)
    chosen: ByStem = {}
    listed = list_files(predictions, set(found).union(*annotators.values()), IMAGE_SUFFIXES | {".npz"})
    for path in sorted(set(predictions.glob(f"*{ARRAY}")) - set(listed)):
        findings.warn(path, "an array among other predictions; ignored")
    for name, group in by_stem(listed).items():
        chosen.setdefault(name.removesuffix(mask_suffix or ""), []).extend(list(filter(is_arrays, group)) or group)
    if annotators:
        return match_annotators(chosen, annotators, findings, "prediction")
    return match(chosen, found, findings, "prediction")


def _annotators(path: Path) -> list[Path]:
    """A folder that holds the photographs too is a data folder in another layout."""
    sides = layout_of(path)
    folders = annotator_folders(sides[1] if sides else path)
    has_photographs = any(folder.name.lower() == images.lower() for folder in folders for images, _ in SIDE_BY_SIDE)
    return [] if not folders or has_photographs or coco_images(path) else folders


def _targets(path: Path, stems: ByStem, mask_suffix: str | None, findings: Findings) -> Mapping[str, Sequence[Source]]:
    sides = layout_of(path)
    folder = sides[1] if sides else path
    has_pictures = folder.is_dir() and list_files(folder)
    # Roboflow puts its COCO file among the photographs.
    if (not has_pictures or any(path.glob("*coco*.json"))) and (drawn := coco_images(path)):
        return {name: [image] for name, image in drawn.items()}
    if not has_pictures and (advice := conversion_advice([folder])):
        raise advice
    return listed_targets(folder, stems, mask_suffix, findings)


def photographs(pairs: list[Pair], targets: Path, images: Path | None, findings: Findings) -> dict[str, Path]:
    """Those in `images`, or else those that belong to the targets. There may be none."""
    drawn = {pair.name: photograph_of(pair.target) for pair in pairs if isinstance(pair.target, CocoImage)}
    if images is None and drawn and all(drawn.values()):
        return {name: path for name, path in drawn.items() if path}
    if not (images := images or _images_beside(targets)):
        return {}
    found = by_stem(list_files(images))
    for pair in pairs:
        if len(found.get(pair.name, [])) != 1:
            findings.problem(pair.image, f"needs exactly one image of its stem in {images}; or give --square")
    return {pair.name: found[pair.name][0] for pair in pairs if pair.name in found}


def _images_beside(targets: Path) -> Path | None:
    if sides := layout_of(targets):
        return sides[0]
    sides = layout_of(targets.absolute().parent)
    return sides[0] if sides and sides[1].samefile(targets) else None
