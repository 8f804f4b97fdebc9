"""A critic judges (image, prediction) pairs. It is the GAN's discriminator, and the energy of Eq. 31."""

from collections.abc import Callable

from torch import Tensor, nn

from denseuq.methods.passes import Terms
from denseuq.networks.layers import normalised

WIDTH = 16
# Short chains do not reach the data, so without a penalty on its size an energy grows for ever.
ENERGY_PENALTY = 0.25


class Auxiliary(nn.Module):
    """An auxiliary network judges the generator. It learns at `training.critic_rate` times the generator's rate."""

    lr_multiplier = 1  # a further factor on that rate


class Critic(Auxiliary):
    """A critic has no normalisation, so that each pair is judged alone, and a smooth gradient for Langevin steps."""

    def __init__(self, target_channels: int) -> None:
        super().__init__()
        self.from_image = nn.Conv2d(3, WIDTH, 8, stride=4, padding=2)
        self.from_prediction = nn.Conv2d(target_channels, WIDTH, 8, stride=4, padding=2)
        self.body = nn.Sequential(
            nn.SiLU(),
            nn.Conv2d(WIDTH, 2 * WIDTH, 4, stride=2, padding=1),
            nn.SiLU(),
            nn.Conv2d(2 * WIDTH, 2 * WIDTH, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(2 * WIDTH, 1, 1),
        )

    def bind(self, image: Tensor) -> Callable[[Tensor], Tensor]:
        """Read the image once, and return a function from a prediction to (batch, 1, height / 8, width / 8) scores."""
        context = self.from_image(normalised(image))
        return lambda prediction: self.body(context + self.from_prediction(2 * prediction - 1)).float()


def energy_losses(observed: Tensor, sampled: Tensor) -> Terms:
    """Return the loss that lowers an energy on the data and raises it on its own samples (Eq. 33, as a descent)."""
    gap = sampled.mean() - observed.mean()
    return {"loss": ENERGY_PENALTY * (observed.square().mean() + sampled.square().mean()) - gap, "energy_gap": gap}
