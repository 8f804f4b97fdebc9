"""A z that weighs further outputs of one decoder pass, so that a draw costs only a matrix product."""

from dataclasses import replace

import torch
from torch import Tensor

from denseuq.methods.latent.base import LatentModel, Settings
from denseuq.methods.passes import Pass


class OnePassLatent(LatentModel[Settings]):
    """The network gives a centre, and an offset from it for each number of z."""

    @property
    def gain(self) -> float:
        """On the offsets."""
        return self.objective.langevin_unit

    def bind(self, drawn: Pass) -> Pass:
        whole, *early = drawn.decode(None)
        parts = whole.float().unflatten(1, (1 + self.settings.size, -1))
        shape, centre, offsets = parts.shape[2:], parts[:, 0].flatten(1), parts[:, 1:].flatten(2)

        def decode(z: Tensor | None) -> list[Tensor]:
            assert z is not None
            weights = self.gain * z.float().unflatten(0, (-1, len(whole))).transpose(0, 1)
            with torch.autocast(z.device.type, enabled=False):
                outputs = torch.baddbmm(centre[:, None], weights, offsets)
            return [outputs.transpose(0, 1).reshape(-1, *shape), *early]

        return replace(drawn, decode=decode)
