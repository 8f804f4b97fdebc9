"""Small volumes and rasters, written as the field's own libraries write them."""

import numpy as np
import rasterio
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from denseuq.config.study import Scenes
from denseuq.data.phantoms import draw_phantom

UTM = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)}
QUICK = {
    "network.encoder.width": 8,
    "network.decoder.width": 8,
    "training.batch_size": 4,
    "training.patch": [32, 32],
    "training.precision": "float32",
}


def save_volume(path, values, spacing=(1, 1, 1), origin=(0, 0, 0), direction=None):
    image = sitk.GetImageFromArray(values, isVector=values.ndim == 4)
    image.SetSpacing(list(map(float, spacing)))
    image.SetOrigin(list(map(float, origin)))
    image.SetDirection(np.ravel(np.eye(3) if direction is None else direction).tolist())
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, path)
    return path


def save_series(folder, values, positions):
    """Write DICOM slices at these heights, under names in another order and with a tag that says 3 mm."""
    folder.mkdir(parents=True)
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    writer.SetImageIO("GDCMImageIO")
    for number, (plane, height) in enumerate(zip(values, positions, strict=True)):
        image = sitk.GetImageFromArray(plane)
        image.SetSpacing((0.5, 0.75))
        tags = {"0008|0060": "CT", "0020|000e": "1.2.3", "0020|000d": "1.2", "0018|0050": "3"}
        tags |= {"0020|0032": f"-5\\7\\{height}", "0020|0037": "1\\0\\0\\0\\1\\0"}
        for tag, value in tags.items():
            image.SetMetaData(tag, value)
        writer.SetFileName(str(folder / f"CT.1.2.{99 - number}"))
        writer.Execute(image)
    return folder


def save_raster(path, values, **profile):
    bands = np.moveaxis(np.atleast_3d(values), 2, 0)
    path.parent.mkdir(parents=True, exist_ok=True)
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with rasterio.open(path, "w", "GTiff", **shape, dtype=bands.dtype, **UTM | profile) as raster:
        raster.write(bands)
    return path


def oblique(rng):
    """Return any rotation, with or without a flipped axis."""
    return Rotation.random(random_state=rng).as_matrix() * rng.choice([-1, 1], 3)


def phantom(index):
    return draw_phantom(Scenes(count=1, seed=0, side=32, ambiguous=1, label_rate=1), index)


def volumes_in(root, count=6, **geometry):
    for index in range(count):
        for side, values in zip(("images", "targets"), phantom(index), strict=True):
            save_volume(root / side / f"case{index}.nii.gz", values, **geometry)
    return root


def scene(seed, size=(40, 48), bands=6):
    """Return bands of noise, and a mask that only the last band shows."""
    rng = np.random.default_rng(seed)
    mask = np.kron(rng.random((-(-size[0] // 8), -(-size[1] // 8))) < 0.4, np.ones((8, 8), np.uint8))[
        : size[0], : size[1]
    ]
    values = rng.normal(1000, 100, (*size, bands))
    values[..., -1] += 1000 * mask.astype(float)
    return values.astype(np.int16), mask


def rasters_in(root, count=6):
    for index in range(count):
        for side, values in zip(("images", "targets"), scene(index), strict=True):
            save_raster(root / side / f"tile{index}.tif", values)
    return root
