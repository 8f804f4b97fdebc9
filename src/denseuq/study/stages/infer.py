from denseuq.data.store import write_store
from denseuq.engine.batches import open_dataset
from denseuq.engine.imitation import imitation
from denseuq.engine.runs import load_model, read_description
from denseuq.engine.sampling import sample_dataset
from denseuq.study.job import Work
from denseuq.study.stages.compute import device_for
from denseuq.uncertainty.maps import pack


def run(work: Work) -> None:
    description, model = read_description(work.inputs["run"]), load_model(work.inputs["run"])
    device = device_for(work, model.settings.training.precision)
    with (
        open_dataset(work.inputs["prepared"], work.inputs.get("features")) as data,
        write_store(work.outputs["moments"], "moments") as store,
    ):
        names = data.prepared.names
        for index, moments in enumerate(sample_dataset(model, data, range(len(names)), device, model.settings.seed)):
            store.add(index, pack(moments))
        about = {
            "run_id": description.run_id,
            "training_images": description.training_images,
            "kinds": model.settings.method.kinds,
            "last_epoch": description.history[-1],
        }
        # Statistics that only the model can give, which `evaluate` adds to its own.
        measured = imitation(model, data, range(len(names)), device, model.settings.seed) if model.one_pass else None
        store.header |= {
            "names": names,
            "about": work.labels | about,
            "measured": list(measured or [{}] * len(names)),
        }
