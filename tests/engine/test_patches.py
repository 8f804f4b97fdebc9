"""What a training cuts from a volume is what a prediction will show the network, beside its own labels."""

import numpy as np
import pytest
import torch
from scanning import save_volume
from support import small_runs

from denseuq.data.folder import open_folder
from denseuq.data.prepared import prepare
from denseuq.engine.batches import open_dataset
from denseuq.engine.patches import View
from denseuq.engine.slices import with_neighbours
from denseuq.tasks.registry import task_of
from denseuq.training.scans import for_its_scans

SIZE = (36, 40, 70)
PATCH = (32, 32)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A volume that is stored askew has noise in one channel, and in the other its only object, near a corner."""
    root = tmp_path_factory.mktemp("askew")
    classes = np.zeros(SIZE, np.uint8)
    classes[3:6, 30:33, 4:7] = 1
    values = np.stack([np.random.default_rng(0).random(SIZE), classes], 3).astype(np.float32)
    for side, stored in ("images", values), ("targets", classes):
        save_volume(root / side / "a.nrrd", stored, direction=[[-1, 0, 0], [0, 0, 1], [0, -1, 0]])
    (root / "dataset.yaml").write_text("normalise: [0, 1]")
    folder = open_folder(root, task_of("multiclass").targets)
    prepare(folder, root / "prepared.npz", None)
    settings = small_runs("base", "network.size=null", "network.tile=64", "training.patch=[32, 32]")[0]
    with open_dataset(root / "prepared.npz", folder.targets) as opened:
        yield for_its_scans(settings, opened)[1]


@pytest.mark.parametrize("axis", range(3))
def test_a_slice_has_the_same_channels_in_training_and_in_prediction(axis, data):
    volume = data.prepared.array(0, "image")
    stack = torch.from_numpy(volume).movedim(3, 0).movedim(axis + 1, 0)
    for place in 0, 7:
        trained = data.batch([0], [View(axis=(axis + 0.5) / 3, depth=(place + 0.5) / len(stack))]).image[0]
        assert torch.equal(trained.movedim(2, 0).float(), with_neighbours(stack, [place], 2)[0])
        assert np.array_equal(trained[..., 4], volume.take(place + 2, axis)[..., 0])


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("axis", range(3))
def test_a_patch_on_an_object_shows_it_under_its_labels(axis, flipped, data):
    batch = data.batch([0], [View(flipped, axis=(axis + 0.5) / 3, focus=0.1)], PATCH)
    assert batch.values.sum() == 9
    assert torch.equal(batch.values[0], batch.image[0, ..., 7].to(torch.uint8))
