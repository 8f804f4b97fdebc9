"""Plain code that does a command's job, or the least of it: python plain.py FUNCTION PATH...

Each function imports what it needs, so that its process pays for nothing else.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

BINS = 15


def files_in(*folders: Path) -> list[Path]:
    return [file for folder in folders for file in sorted(folder.rglob("*")) if file.is_file()]


def read(*folders: Path) -> None:
    """Decode each picture and each array."""
    import numpy as np
    from PIL import Image

    for file in files_in(*folders):
        if file.suffix == ".npz":
            with np.load(file) as stored:
                dict(stored)
        else:
            np.asarray(Image.open(file))


def digest(*folders: Path) -> None:
    """Hash each file."""
    import hashlib

    for file in files_in(*folders):
        hashlib.sha256(file.read_bytes())


def copy_raster(image: Path, out: Path) -> None:
    """Read a raster, and write two of its bands as deflated floats, as a prediction and one map are."""
    import rasterio

    with rasterio.open(image) as source:
        bands = source.read()
        form = source.profile | {"count": 2, "dtype": "float32", "compress": "deflate", "zlevel": 1}
    with rasterio.open(out, "w", **form) as copy:
        copy.write(bands[:2].astype("float32"))


def decompose(folds: Path, out: Path) -> None:
    """Write the mean, the classes and the maps of a volume's folds."""
    import numpy as np
    import SimpleITK

    def entropy(p: np.ndarray) -> np.ndarray:
        return -(p * np.log2(p + 1e-30)).sum(0)

    files = sorted(folds.glob("*/case.npz"))
    mean = aleatoric = 0
    for file in files:
        p = np.load(file)["probabilities"]
        mean = mean + p / len(files)
        aleatoric = aleatoric + entropy(p) / len(files)
    total = entropy(mean)
    placed = SimpleITK.ReadImage(files[0].with_suffix(".nii.gz"))
    np.save(out / "mean.npy", mean)
    classes = mean.argmax(0).astype(np.uint8)
    written = {"classes": classes, "total": total, "aleatoric": aleatoric, "epistemic": total - aleatoric}
    for name, values in written.items():
        image = SimpleITK.GetImageFromArray(values)
        image.CopyInformation(placed)
        SimpleITK.WriteImage(image, out / f"{name}.nii.gz")


def score(maps: Path, targets: Path) -> None:
    """Print six scores of a volume's maps. MONAI gives the Dice, if it is installed."""
    import numpy as np
    import SimpleITK

    with np.load(maps / "case.npz") as stored:
        mean = stored["mean"]
        total = stored["total"]
    true = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(targets / "case.nii.gz"))
    classes = mean.argmax(-1)
    if find_spec("monai"):
        import torch
        from monai.metrics import compute_dice

        pair = (torch.from_numpy(each)[None, None] for each in (classes, true))
        dice = compute_dice(*pair, include_background=False, num_classes=mean.shape[-1]).mean().item()
    else:
        masks = ((classes == number, true == number) for number in range(1, mean.shape[-1]))
        dice = np.mean([2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) for ours, theirs in masks])
    wrong = classes != true
    confidence = mean.max(-1).ravel()
    bins = (confidence * BINS).astype(int).clip(max=BINS - 1)
    of_the_truth = np.take_along_axis(mean, true[..., None], -1)[..., 0]
    right = np.sort(total[~wrong])
    print("case_dice", dice)
    print("ece", np.abs(np.bincount(bins, confidence) - np.bincount(bins, ~wrong.ravel())).sum() / true.size)
    print("nll", -np.log(of_the_truth.clip(1e-7)).mean(dtype=float))
    print("brier", ((mean**2).sum(-1) - 2 * of_the_truth + 1).mean(dtype=float))
    print("mean_uncertainty", total.mean(dtype=float))
    print("error_auroc", np.searchsorted(right, total[wrong]).mean() / right.size)


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
