"""This stage fits a run's calibrators on its validation images."""

from denseuq.engine.description import read_description
from denseuq.study.job import Work
from denseuq.study.stages.compute import dataset_for, sampling_device_for
from denseuq.training.calibration import calibrate


def run(work: Work) -> None:
    device = sampling_device_for(work, read_description(work.inputs["run"]).settings.training.precision)
    with dataset_for(work) as data:
        calibrate(work.inputs["run"], data, device, work.outputs["calibration"])
