"""The probability readout has a proper loss, the mask keeps the structure loss, and a constant noise level is one."""

import pytest
import torch
from support import ROOT, all_labelled, small_runs

import denseuq
from denseuq import InputError
from denseuq.config.loading import load_params
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.losses import task_loss
from denseuq.training.settings import resolve


def minimised(loss, *weights):
    optimiser = torch.optim.LBFGS(weights, max_iter=200, line_search_fn="strong_wolfe", tolerance_grad=1e-10)

    def closure():
        optimiser.zero_grad()
        (value := loss()).backward()
        return value

    optimiser.step(closure)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("labelled", [1, 3, 8])
def test_the_best_probability_is_the_label_rate_and_the_best_mask_is_not(task, labelled):
    """Of ten like images, some have a small object labelled."""
    model = ConfiguredModel(small_runs("base", "training.structure_weight=4", task=task)[-1], None, 0)
    inside, channels = torch.zeros(32, 32, dtype=torch.float64), model.task.channels
    inside[12:20, 12:20] = 1
    target = all_labelled(inside * (torch.arange(10) < labelled)[:, None, None, None])
    on_the_object, elsewhere = torch.zeros(2, 2 * channels, 1, 1, dtype=torch.float64)
    on_the_object.requires_grad_(), elsewhere.requires_grad_()

    def outputs():
        return torch.where(inside > 0, on_the_object, elsewhere).expand(10, -1, -1, -1)

    minimised(lambda: task_loss(model, [outputs()], target, model.settings.training), on_the_object, elsewhere)
    output, _, mask = model.split(outputs())
    probability, of_the_mask = (
        model.objective.output_picture(raw)[0, (channels > 1 and 1) or 0, 16, 16] for raw in (output, mask)
    )
    assert probability.item() == pytest.approx(labelled / 10, abs=0.005)
    assert abs(of_the_mask.item() - labelled / 10) > 0.04


def test_masks_and_classes_have_two_readouts_by_default_and_only_the_papers_recipe_has_one():
    params = load_params(ROOT / "params.yaml")

    def has_two(recipe, task, method="base"):
        return bool(params.run(recipe, task, method, 0).training.probability_readout)

    for task in "binary", "multiclass":
        with_one = {recipe for recipe in params.recipes if not has_two(recipe, task)}
        assert with_one == {
            "paper",
            "paper-tables",
            "paper-small",
            "paper-small-duts",
            "module",
        }  # a module has its own
    assert [has_two(recipe, "sod") for recipe in ("demo", "laptop", "duts", "paper")] == [True, True, True, False]
    assert not has_two("laptop", "depth") and not has_two("lidc", "binary", "base_paper_loss")
    assert not has_two("lidc", "sod")  # as in a recipe from before the setting
    (switched,) = resolve("sod", "base", "paper", 0, None, ["training.probability_readout=true"])
    assert switched.training.probability_readout
    with pytest.raises(InputError, match="probability_readout does not apply to depth"):
        resolve("depth", "base", "demo", 0, None, ["training.probability_readout=true"])


def test_a_homoscedastic_variance_is_the_mean_squared_residual():
    model = ConfiguredModel(small_runs("dual_head_homoscedastic", task="deblur")[-1], None, 0)
    sharp = torch.rand(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    output = sharp + torch.linspace(-0.1, 0.2, 8)
    minimised(
        lambda: task_loss(model, [output], all_labelled(sharp), model.settings.training), model.constant_noise.raw
    )
    variance = model.noise.output_variance(model.split(output).raw_noise)
    torch.testing.assert_close(variance, (output - sharp).square().mean().expand(2, 1, 8, 8), rtol=1e-3, atol=0)


@pytest.mark.parametrize("method", ["homoscedastic", "dual_head_homoscedastic"])
def test_a_homoscedastic_level_is_the_same_in_every_pixel_of_every_image(trained, scenes, method):
    model = denseuq.load(trained(method))
    levels = [model.predict(image).noise for image in sorted((scenes / "images").iterdir())[:2]]
    assert max(map(abs, (level - levels[0][0, 0] for level in levels)), key=lambda gap: gap.max()).max() < 1e-6
