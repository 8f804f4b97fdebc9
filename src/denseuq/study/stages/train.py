from dataclasses import replace

from denseuq.config.run import RunSettings
from denseuq.engine.batches import open_dataset
from denseuq.engine.runs import from_snapshots, save_run
from denseuq.engine.training import train
from denseuq.study.job import Work
from denseuq.study.stages.compute import device_for, encoder_for


def run(work: Work) -> None:
    settings, run_id = RunSettings(**work.params), work.identity[:12]
    if "source" in work.inputs:
        trained = from_snapshots(settings, work.inputs["source"])
    else:
        with open_dataset(work.inputs["prepared"], work.inputs.get("features")) as data:
            trained = train(settings, data, encoder_for(work), device_for(work, settings.training.precision))
    description = trained.description.model_copy(update={"run_id": run_id})
    save_run(replace(trained, description=description), work.outputs["run"])
