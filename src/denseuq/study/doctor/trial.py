"""The doctor's job trains one step on a node: python -m denseuq.study.doctor.trial DONE SITE"""

import socket
import sys
import tempfile
from pathlib import Path

from denseuq.config.loading import default_params_file, load_params
from denseuq.config.study import Cluster, Scenes
from denseuq.data.folder import open_folder
from denseuq.data.prepared import prepare
from denseuq.data.scenes import write_scenes
from denseuq.engine.batches import open_dataset
from denseuq.engine.device import Device
from denseuq.errors import InputError
from denseuq.study.allocation import require_gpu
from denseuq.study.stages.train import scratch_folder
from denseuq.tasks.registry import TIMED, task_of
from denseuq.training.loop import train


def train_a_step(site: Cluster) -> str:
    """Train on one batch of scenes, and return a line that says where."""
    if site.gpu:
        require_gpu()
    params = load_params(default_params_file(), {"recipes": {"demo": {"training": {"epochs": 1}}}})
    run = params.run("demo", TIMED, "md", 0)
    device = Device.best()
    targets = task_of(TIMED).targets
    with tempfile.TemporaryDirectory(dir=site.node_scratch and scratch_folder(site.node_scratch)) as name:
        scenes = Path(name, "scenes")
        prepared = Path(name, "prepared.npz")
        write_scenes(Scenes(count=run.training.batch_size, seed=0), scenes)
        prepare(open_folder(scenes, targets), prepared, run.network.size)
        with open_dataset(prepared, targets) as data:
            train(run, data, None, device)
    return f"a job on {socket.gethostname()} trained a step ({device})"


if __name__ == "__main__":
    try:
        Path(sys.argv[1]).write_text(train_a_step(Cluster.model_validate_json(sys.argv[2])), "utf-8")
    except InputError as error:
        sys.exit(str(error))
