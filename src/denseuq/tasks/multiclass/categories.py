"""The classes of COCO files, which each file numbers in its own way and which are therefore matched by name."""

from collections.abc import Sequence

import numpy as np

from denseuq.config.labels import Labels
from denseuq.data.coco import CocoImage
from denseuq.data.sources import Source
from denseuq.errors import InputError

Names = tuple[str, ...]  # with the background first


def settled_categories(sources: Sequence[Source], labels: Labels) -> Names | None:
    """Return the names of the classes in any COCO files among the sources: as declared, or else as they first occur."""
    of_files = list(dict.fromkeys(source.class_names for source in sources if isinstance(source, CocoImage)))
    if not of_files:
        return None
    if labels.class_mapping:
        raise InputError("the classes of a COCO file are matched by name; leave class_mapping out")
    if labels.class_names and all(_are_among(names, labels.class_names) for names in of_files):
        return labels.class_names
    first, *others = of_files
    if labels.class_names and others:
        raise InputError("the COCO files of the splits list different `categories`; give their names as class_names")
    names = (*first, *dict.fromkeys(name for other in others for name in other if name not in first))
    if labels.num_classes not in (None, len(names)):
        raise InputError(f"the COCO file has {len(names)} classes with the background, not {labels.num_classes}")
    for number, name in enumerate(labels.class_names or ()):
        if name in names and names[number] != name:
            raise InputError(f"class_names must hold all of these, or follow their order: {', '.join(names)}")
    return names


def category_numbers(categories: Names, class_names: Names) -> np.ndarray:
    """Return the class of each of a file's categories: by name, or in order if the classes were given other names."""
    if categories == class_names or not _are_among(categories, class_names):
        return np.arange(len(categories))
    background = class_names.index(categories[0]) if categories[0] in class_names else 0
    return np.array([background, *map(class_names.index, categories[1:])])


def _are_among(categories: Names, class_names: Names) -> bool:
    """Return whether the classes include all these categories. A background of another name must come first."""
    return set(categories[1:]) <= set(class_names if categories[0] in class_names else class_names[1:])
