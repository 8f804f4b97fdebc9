"""This benchmark times the sampler from an image tensor to finished maps, beside a plain loop over the network."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from denseuq.benchmark.subjects import DRAWS, PLAIN, median_seconds, pictures, settings_of, untrained
from denseuq.engine.device import Device
from denseuq.engine.sampling import sample
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.model import LATENT_STREAM
from denseuq.metrics.agreement import spearman
from denseuq.networks.split_network import Inputs
from denseuq.uncertainty.decomposition import Draw
from denseuq.uncertainty.maps import Maps, planes_of

CASES = {"dropout": "md", "latent": "cvae", "distilled": "distilled"}
SEED = 0


@torch.no_grad()
def plain_loop(model: ConfiguredModel, image: Tensor) -> Maps[np.ndarray]:
    """Return the maps of ten whole passes in float32, with the sampler's own draws and its cheaper masks."""
    network = model.networks[0]
    masks, noise = (torch.Generator(image.device).manual_seed(seed) for seed in (SEED, SEED ^ LATENT_STREAM))

    def draws() -> Iterator[Draw]:
        zs = None
        for _ in range(DRAWS):
            features = network.features(Inputs(image))
            zs = zs or (model.latent.priors(features, DRAWS, noise) if model.latent else repeat(None))
            sampled = next(model.weights.sampled_features(features, masks))
            yield model.objective.prediction(network.heads[0](sampled, next(zs))[0])

    on_the_weight_axis = model.settings.method.kinds["weights"] == "dropout"
    maps = model.objective.moments(([draw] for draw in draws()) if on_the_weight_axis else [draws()]).decompose()
    return Maps(**{name: plane[0].float().cpu().numpy() for name, plane in planes_of(maps).items()})


def compare(case: str, device: Device, repeats: int) -> dict[str, float | None]:
    """Return the timings and the errors of one of `CASES`, against the plain loop."""
    settings = settings_of(CASES[case], PLAIN)
    stored = torch.tensor(pictures(settings, 1)[0]["image"][None])
    model, reusing, plain = (untrained(settings, stored.permute(0, 3, 1, 2) / 255) for _ in range(3))
    image = device.image(stored)

    def ours(which: ConfiguredModel, how: Device) -> Maps[np.ndarray]:
        return sample(which, Inputs(image), how, SEED)[0].decompose()

    rivals = {
        "baseline": partial(plain_loop, plain.to(device.target), image.contiguous()),
        "float32": partial(ours, device.place(reusing), replace(device, bfloat16=False)),
        "ours": partial(ours, device.place(model), device),
    }
    # Errors are taken against true float32, which cuDNN would cut to ten bits. The timings leave it its default.
    allowed = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = False
    maps = {name: run() for name, run in rivals.items()}
    torch.backends.cudnn.allow_tf32 = allowed
    if device.is_gpu:  # with other algorithms to warm up
        median_seconds(rivals, 1, device)
    seconds = median_seconds(rivals, repeats, device)
    # Distilled heads stand in for the loop's maps and do not repeat them.
    exact = maps["float32" if model.one_pass else "baseline"]
    fast = maps["ours"]
    faint = "latent" if case == "latent" else "epistemic"
    uncertain = exact.total > exact.total.mean()
    return {
        "speedup": seconds["baseline"] / seconds["ours"],
        "speedup_float32": seconds["baseline"] / seconds["float32"],
        "gain_from_reuse": seconds["baseline"] / seconds["float32"],
        "gain_from_arithmetic": seconds["float32"] / seconds["ours"],
        "max_error": max(float(np.abs(plane - getattr(exact, name)).max()) for name, plane in planes_of(fast).items()),
        "rank_correlation": spearman(getattr(exact, faint)[uncertain], getattr(fast, faint)[uncertain]),
        "seconds": seconds["ours"],
        "baseline_seconds": seconds["baseline"],
    }
