import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import SHARED, dataset, needs_shared, prepare_folder, small_runs
from torch.optim.optimizer import register_optimizer_step_pre_hook

import denseuq
from denseuq import InputError
from denseuq.config.study import Scenes
from denseuq.data.prepared import split
from denseuq.data.scenes import write_scenes
from denseuq.engine import distillation
from denseuq.engine.batches import Dataset, View
from denseuq.engine.description import read_description
from denseuq.engine.device import Device
from denseuq.engine.runs import load_model, read_tensors, save_run
from denseuq.engine.sampling import sample, sample_dataset
from denseuq.networks.encoders.hub import folder_of
from denseuq.networks.encoders.pretrained import fetch
from denseuq.networks.network import build_encoder
from denseuq.networks.split_network import Trunk
from denseuq.training import encoding
from denseuq.training import loop as training
from denseuq.training.encoding import encode
from denseuq.training.folder import train_run
from denseuq.training.loop import train
from denseuq.training.schedule import evenly_spaced, learning_rate
from denseuq.training.settings import resolve

CPU = Device(torch.device("cpu"), bfloat16=False)


def run_of(prepared, method, *changes, device=CPU, **options):
    with dataset(prepared) as data:
        return train(small_runs(method, *changes, **options)[0], data, None, device)


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def test_the_seed_decides_the_weights_and_leaves_the_callers_generator_alone(prepared):
    state = torch.get_rng_state()
    first = run_of(prepared, "md").weights
    assert torch.equal(state, torch.get_rng_state())
    assert same(first, run_of(prepared, "md").weights)
    assert not same(first, run_of(prepared, "md", seed=1).weights)


def test_clipping_scales_down_only_the_gradients_that_are_too_long(prepared):
    def lengths(*changes):
        def note(optimiser, *_):
            weights = (weight for group in optimiser.param_groups for weight in group["params"])
            found.append(torch.cat([w.grad.flatten() for w in weights if w.grad is not None]).norm().item())

        found = []
        with register_optimizer_step_pre_hook(note):
            run_of(prepared, "base", *changes)
        return found

    free = lengths()
    assert lengths(f"training.gradient_clip={2 * max(free)}") == free
    assert lengths("training.gradient_clip=0.01") == pytest.approx([0.01] * len(free), rel=1e-3)


def test_a_fitted_variance_takes_no_share_of_the_clipped_gradient(tmp_path):
    write_scenes(Scenes(kind="blur", count=8, seed=0), tmp_path / "scenes")
    prepared = prepare_folder(tmp_path / "scenes", tmp_path / "scenes.npz", "deblur", None)
    (settings,) = small_runs("base", "training.gradient_clip=0.00001", "training.validation_fraction=0", task="deblur")
    found = []

    class Watcher:
        def start(self, state):
            pass

        def after_step(self, state):
            mean = [w.grad.ravel() for name, w in state.model.named_parameters() if ".variance." not in name]
            found.append(torch.cat(mean).norm().item())

    with dataset(prepared, task="deblur") as data:
        train(settings, data, None, CPU, Watcher())
    assert found
    assert found == pytest.approx([0.00001] * len(found), rel=0.01)


def test_a_loss_that_runs_away_but_stays_finite_gives_no_run(prepared, monkeypatch):
    def rising(model, batch, settings, real=training.losses):
        return {"loss": real(model, batch, settings)["loss"] + 1000 * (batch.progress >= 0.5)}

    monkeypatch.setattr("denseuq.training.accumulation.losses", rising)
    with pytest.raises(InputError, match=r"base diverged: the loss rose from \d\.\d+ .* to 1e\+03 in the last"):
        run_of(prepared, "base", "training.epochs=2")


def test_dropout_acts_in_training_and_a_rate_of_zero_is_the_base_model(prepared):
    base = run_of(prepared, "base").weights
    assert same(base, run_of(prepared, "md", "method.weights.rate=0").weights)
    assert not same(base, run_of(prepared, "md").weights)


def test_training_learns_and_the_saved_run_is_what_was_trained(prepared, tmp_path):
    run = run_of(prepared, "base", epochs=25)
    history = run.description.history
    assert history[-1]["loss"] < 0.5 * history[0]["loss"]
    save_run(run, tmp_path / "run")
    assert same(run.weights, load_model(tmp_path / "run").state_dict())


def test_every_decoder_of_an_ensemble_is_trained(prepared):
    start, end = (run_of(prepared, "de", f"training.learning_rate={rate}").weights for rate in (1e-30, 1e-2))
    names = [f"networks.0.heads.{head}.readout.weight" for head in range(5)]
    assert not any(torch.allclose(start[name], end[name]) for name in names)
    assert len({start[name].sum().item() for name in names}) == 5


def test_validation_images_are_never_trained_on(prepared):
    seen = set()

    class Watched(Dataset):
        def batch(self, indices, views=None, *more, **named):
            seen.update(indices if views else ())
            return super().batch(indices, views, *more, **named)

    with dataset(prepared) as data:
        run = train(small_runs("base")[0], Watched(data.prepared, data.targets), None, CPU)
        unseen = [name for index, name in enumerate(data.prepared.names) if index not in seen]
        assert unseen == run.description.validation_names
        assert len(unseen) == len(split(data.prepared.names, data.prepared.header["groups"], 0.1)[1]) == 2


def test_snapshots_fall_on_every_fifth_of_thirty_epochs_and_end_with_the_final_weights(trained):
    assert evenly_spaced(6, 30 * 11) == {epoch * 11 for epoch in (5, 10, 15, 20, 25, 30)}
    base, snapshots = load_model(trained("base")), load_model(trained("se"))
    assert same(base.networks[0].state_dict(), snapshots.networks[5].state_dict())
    assert not same(base.networks[0].state_dict(), snapshots.networks[4].state_dict())


def test_one_cycle_rises_for_a_tenth_and_falls_to_nothing():
    training = small_runs("base", "training.learning_rate=2")[0].training
    rates = [learning_rate(training, step, 1000) for step in (0, 50, 100, 550, 999)]
    assert rates == pytest.approx([0, 1, 2, 1, 0], abs=0.02)


def test_bfloat16_trains_and_stays_near_float32(prepared, tmp_path):
    mixed = replace(CPU, bfloat16=True)
    save_run(run_of(prepared, "md", device=mixed, epochs=1), tmp_path / "run")
    with dataset(prepared) as data:
        inputs = data.batch([0]).inputs(CPU)
    (exact,), (rounded,) = (sample(load_model(tmp_path / "run"), inputs, device, 0) for device in (CPU, mixed))
    assert 0 < np.abs(exact.mean - rounded.mean).max() < 0.02


def test_cached_features_are_those_of_the_live_encoder_for_each_view(prepared, frozen, tmp_path):
    network = small_runs("base", *frozen)[0].network
    encoder = build_encoder(network, fetch(network.pretrained))
    for views in ("plain", "flipped"), ("plain",):
        encode(prepared, tmp_path / f"{len(views)}.npz", encoder, views, CPU, tmp_path / "parts")
    with dataset(prepared, tmp_path / "2.npz") as data:
        batch = data.batch([3, 3], [View(), View(flipped=True)])
    inputs = batch.inputs(CPU)
    assert torch.equal(batch.values[0].flip(1), batch.values[1])
    torch.testing.assert_close(inputs.encoded, Trunk(encoder).encode(inputs.image), atol=4e-3, rtol=0)
    with dataset(prepared, tmp_path / "1.npz") as data:
        assert data.batch([3, 3], [View(), View(flipped=True)]).encoded is None


def test_a_frozen_encoder_is_not_stored_and_other_weights_under_its_name_are_refused(trained, frozen, tmp_path):
    run = shutil.copytree(trained("base", *frozen), tmp_path / "run")
    assert any("encoder" in name for name in read_tensors(trained("base") / "weights.safetensors"))
    assert not [name for name in read_tensors(run / "weights.safetensors") if "encoder" in name]
    text = (run / "run.json").read_text()
    (run / "run.json").write_text(text.replace(read_description(run).encoder.sha256, "0" * 64))
    with pytest.raises(InputError, match="not the weights"):
        denseuq.load(run).predict(np.zeros((8, 8), np.uint8))


def test_a_newer_or_damaged_run_is_refused_by_name(trained, tmp_path):
    run = shutil.copytree(trained("base"), tmp_path / "run")
    (run / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"weights\.safetensors: .*damaged"):
        denseuq.load(run)
    (run / "run.json").write_text(json.dumps({"format": "denseuq-run", "version": 99}))
    with pytest.raises(InputError, match="denseuq-run version 99"):
        denseuq.load(run)


@needs_shared
@pytest.mark.learning
def test_the_paper_recipe_starts_from_the_published_resnet_and_fine_tunes_it(tmp_path):
    changes = ["network.size=[64, 64]", "training.batch_size=3", "training.precision=float32"]
    (settings,) = resolve("sod", "md", "paper", 0, 1, changes)
    train_run(SHARED / "awkward", tmp_path / "run", [settings])
    folder = folder_of("timm/resnet50.tv_in1k", settings.network.encoder.revision)
    tuned = load_model(tmp_path / "run").networks[0].trunk.encoder
    moved = (tuned.conv1.weight - load_file(folder / "model.safetensors")["conv1.weight"]).abs().max()
    assert moved.item() == pytest.approx(1.400e-4 + 0.268e-4, rel=0.01)  # two Adam steps, at the schedule's rates
    maps = denseuq.load(tmp_path / "run").predict(SHARED / "awkward/images/animal-19.jpg")
    assert maps.epistemic.shape == (300, 497) and maps.epistemic.max() > 0


def test_follow_up_steps_bound_only_a_training_that_starts_from_another_run(prepared, trained):
    changes = "training.follow_up_steps=7", "method.epoch_share=1"
    teacher, student = small_runs("distilled", *changes, epochs=3)
    with dataset(prepared) as data:
        history = train(student, data, None, CPU, source=trained("bcvae")).description.history
        whole = train(teacher, data, None, CPU).description.history
    per_epoch = whole[0]["step"]
    assert [entry["step"] for entry in whole] == [per_epoch, 2 * per_epoch, 3 * per_epoch]
    assert [entry["step"] for entry in history] == [per_epoch, 7]
    # The schedule spans the seven steps: the last is 6.5 / 7 of the way.
    fallen = (1 + np.cos(np.pi * (6.5 / 7 - 0.1) / 0.9)) / 2
    assert history[-1]["learning_rate"] == pytest.approx(student.training.learning_rate * fallen)
    assert history[-1]["loss"] == pytest.approx(history[0]["loss"], rel=0.4)


def test_imitation_is_judged_on_a_bounded_number_of_images(prepared, trained, monkeypatch):
    def measured():
        with dataset(prepared) as data:
            found = distillation.agreement_with_teacher(load_model(trained("distilled")), data, CPU, 0)
        return np.array([image["correlation.teacher_total"] for image in found])

    whole = measured()
    monkeypatch.setattr(distillation, "IMAGES", 3)
    bounded = measured()
    compared = bounded[:, 1] == 1
    assert whole[:, 1].all() and compared.sum() == 3 and not bounded[~compared].any()
    np.testing.assert_allclose(bounded[compared], whole[compared], atol=1e-3)


def test_a_stopped_encoding_carries_on_and_ends_with_the_same_bytes(prepared, frozen, tmp_path, monkeypatch):
    network, views, seen = small_runs("base", *frozen)[0].network, ("plain", "flipped"), []
    encoder = build_encoder(network, fetch(network.pretrained))
    encode(prepared, tmp_path / "unbroken.npz", encoder, views, CPU, tmp_path / "parts")

    def stop_once(_, given):
        seen.append(len(given[0]))
        if len(seen) == 7:  # in the second batch of the second part
            raise KeyboardInterrupt

    encoder.register_forward_pre_hook(stop_once)
    monkeypatch.setattr(encoding, "PART", 2)
    with pytest.raises(KeyboardInterrupt):
        encode(prepared, tmp_path / "resumed.npz", encoder, views, CPU, tmp_path / "parts")
    os.truncate(tmp_path / "parts/store.npz", (tmp_path / "parts/store.npz").stat().st_size - 50)  # as after a kill
    encode(prepared, tmp_path / "resumed.npz", encoder, views, CPU, tmp_path / "parts")
    assert sum(seen[7:]) == 2 * (20 - 8) and not (tmp_path / "parts").exists()
    assert (tmp_path / "resumed.npz").read_bytes() == (tmp_path / "unbroken.npz").read_bytes()


def test_features_that_are_cached_in_int8_are_near_those_in_float32(prepared, frozen, tmp_path, monkeypatch):
    network, found = small_runs("base", *frozen)[0].network, []
    encoder = build_encoder(network, fetch(network.pretrained))
    monkeypatch.setattr("denseuq.export.conversion.FEWEST_CHANNELS", 16)
    for int8 in False, True:
        encode(prepared, tmp_path / "features.npz", encoder, ("plain", "flipped"), CPU, tmp_path / "parts", int8=int8)
        with dataset(prepared, tmp_path / "features.npz") as data:
            found.append(torch.stack(data.batch([3, 19], [View(), View(flipped=True)]).encoded))
    assert found[1].dtype == torch.float16 and 0 < (found[0] - found[1]).abs().max() < 0.05 * found[0].std()


@pytest.mark.parametrize("task", ["sod", "multiclass"])
def test_a_learnt_entropy_is_at_most_that_of_equally_likely_classes(task, trained, scenes_for):
    model = load_model(trained("distilled", task=task, count=10))
    with torch.no_grad():
        model.taught.heads.readout.bias.copy_(torch.tensor([0, 40, 0, 40]))
    with dataset(scenes_for(task, 10).parent / "prepared.npz") as data:
        (moments,) = sample_dataset(model, data, [0], CPU, 0)
    maps, classes = moments.decompose(), 2 if task == "sod" else model.task.channels
    np.testing.assert_allclose([maps.total, maps.epistemic], np.log2(classes), rtol=1e-6)
