"""Give a ready model the summary for novelty that today's training would: rescale_novelty.py NAME TRAINING_SET

Today's training fits the same prototypes and the same Gaussians. So this only marks the summary as new,
and fits the scales again to the same validation images. The weights stay as they are.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save_file

from denseuq.data.folder import open_folder
from denseuq.data.pairs import shuffled
from denseuq.data.prepared import prepare
from denseuq.data.splits import TRAINING
from denseuq.engine.batches import open_dataset
from denseuq.engine.description import DESCRIPTION, MODELS, NOVELTY, read_description
from denseuq.engine.device import Device
from denseuq.engine.runs import load_model, read_summary
from denseuq.files import sha256_of
from denseuq.methods.novelty import NEAREST, Novelty
from denseuq.training.novelty import MOST_UNSEEN, _scales

run = MODELS / sys.argv[1]
about = read_description(run)
summary = read_summary(run)
summary |= {"nearest": torch.tensor(NEAREST), "scales": torch.ones(3)}
names = set(shuffled(about.validation_names, "novelty")[:MOST_UNSEEN])
folder = open_folder(Path(sys.argv[2]), about.task().targets, TRAINING, None)
folder = replace(folder, pairs=[pair for pair in folder.pairs if pair.name in names])
device = Device.best("auto")
with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
    prepare(folder, Path(scratch, "prepared.npz"), about.settings.network.size)
    with open_dataset(Path(scratch, "prepared.npz"), folder.targets) as data:
        summary["scales"] = _scales(
            Novelty(summary), device.place(load_model(run)), data, list(range(len(names))), device
        )
old = sha256_of(run / NOVELTY)
save_file(summary, run / NOVELTY)
(run / DESCRIPTION).write_text((run / DESCRIPTION).read_text().replace(old, sha256_of(run / NOVELTY)))
print(len(names), summary["scales"])
