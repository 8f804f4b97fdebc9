"""Training from Python."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path

from torch import nn

from denseuq.arguments import Place, as_path, as_read, as_task, as_text, as_whole_number
from denseuq.config.loading import nested
from denseuq.config.section import merged
from denseuq.errors import InputError
from denseuq.methods.modules.building import given_module
from denseuq.methods.modules.outputs import Read
from denseuq.methods.modules.volumes import takes_volumes
from denseuq.predictor import Predictor
from denseuq.training.folder import train_run
from denseuq.training.settings import default_recipe, resolve
from denseuq.wrapping import module_network


def train(
    data: Place,
    *,
    task: str,
    method: str,
    out: Place,
    module: nn.Module | Callable[[], nn.Module] | None = None,
    unlabelled: Place | None = None,
    recipe: str | None = None,
    variant: str | None = None,
    epochs: int | None = None,
    seed: int = 0,
    num_classes: int | None = None,
    ignore_index: int | None = None,
    depth_scale: float | None = None,
    size: int | tuple[int, int] | None = None,
    trunk: str | None = None,
    mean: float | Sequence[float] = 0,
    std: float | Sequence[float] = 1,
    read: Read | None = None,
    align_corners: bool | None = None,
    settings: Mapping[str, object] | None = None,
    params: Place | None = None,
) -> Predictor:
    """Train one method on a data folder, fit its calibrators and store the run, as `denseuq train` does.

    Args:
        data: A folder with images/ beside targets/, a COCO file, or a benchmark's own layout.
        task: "binary", "multiclass", "depth" or "deblur".
        method: Such as "base", "md", "cvae" or "distilled". A module takes "base", "md", "se", "ensemble" and
            "tta". For "md", one that has no dropout is trained with some inserted.
        out: A new folder for the run. After a stop, the same call carries on.
        module: Your own network in place of ours, giving what `wrap` describes. It ends with the trained weights.
            For an ensemble whose members start from different weights, give a function that makes a new one.
        unlabelled: For masks and classes, a folder of further images without targets, to learn from too.
        recipe: "laptop", "scans", "duts", "paper" or "demo". By default "laptop" for photographs, "scans" for volumes
            and rasters, and "module" for a module.
        variant: Another of the recipe's networks, such as "patches".
        epochs: By default the recipe's, with at least 400 steps.
        seed: Of the initial weights and of the order of the images.
        num_classes: For "multiclass". By default, up to the highest number in the files.
        ignore_index: The value of pixels without a label.
        depth_scale: The value of one metre in depth files.
        size: The (height, width) at which the network sees images. By default the recipe's.
        trunk: For a module, as for `wrap`.
        mean: For a module, as for `wrap`.
        std: For a module, as for `wrap`.
        read: For a module, as for `wrap`, but without a variance. `load` needs it again.
        align_corners: For a module, as for `wrap`.
        settings: Changes to the recipe, such as {"training.batch_size": 4}.
        params: A params.yaml with recipes and methods of your own.

    Returns:
        The trained model, as `load` gives it.

    Examples:
        >>> denseuq.train("my-data", task="binary", method="md", out="runs/mine", module=my_net, size=32, epochs=1)
        <denseuq.Predictor: md for binary, on ...>
    """
    folder = as_path(data, "data")
    run = as_path(out, "out")
    labels = as_task(task, num_classes=num_classes, ignore_index=ignore_index, depth_scale=depth_scale).labels
    given = None if module is None else given_module(module, as_read(read))
    network = module_network(module, trunk, size, mean, std, align_corners)
    if not given:
        if read is not None or network["encoder"] != module_network(None, None, None, 0, 1, None)["encoder"]:
            raise InputError(
                "trunk, mean, std, read and align_corners describe a module of your own; give module too, or leave "
                "them out"
            )
        network = {"size": network["size"]}
    elif given.read:
        network = merged(network, {"encoder": {"has_read": True}})
    network = {key: value for key, value in network.items() if key != "size" or value is not None}
    if isinstance(module, nn.Module) and not any(weight.requires_grad for weight in module.parameters()):
        raise InputError("the module has no weight to train; call module.requires_grad_(True), or use denseuq.wrap")
    if takes_volumes(module):
        raise InputError("only a flat module can be trained here, slice by slice; train yours, and use denseuq.wrap")
    if not isinstance(settings, Mapping | None):
        raise InputError('settings must be a dictionary, such as {"training.batch_size": 4}')
    changes = [{"network": network}, *(nested(as_text(key, "a key"), value) for key, value in (settings or {}).items())]
    if params is not None and not as_path(params, "params").is_file():
        raise InputError(f"{params}: no such file; `denseuq init` writes a params.yaml to start from")
    runs = resolve(
        task,
        as_text(method, "method"),
        ("module" if given else default_recipe(folder, task)) if recipe is None else as_text(recipe, "recipe"),
        as_whole_number(seed, "seed", 0, 2**32 - 1),
        epochs,
        reduce(merged, changes),
        None if variant is None else as_text(variant, "variant"),
        None if params is None else Path(params),
    )
    train_run(folder, run, runs, labels, given, None if unlabelled is None else as_path(unlabelled, "unlabelled"))
    predictor = Predictor(run, module=given).loaded()
    if isinstance(module, nn.Module):  # it takes the weights of the last member or snapshot
        trained = predictor.in_torch.model.networks[-1].get_submodule("heads.0.module")
        module.load_state_dict(trained.state_dict())
    return predictor
