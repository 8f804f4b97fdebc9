"""A method: one choice on each axis."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from denseuq.config.section import Name, Section


class PointWeights(Section):
    kind: Literal["point"]
    snapshots: NonNegativeInt = 0


class DropoutWeights(Section):
    kind: Literal["dropout"]
    rate: float = Field(ge=0, le=0.99)
    draws: PositiveInt = 10


class DecoderWeights(Section):
    kind: Literal["decoders"]
    members: PositiveInt = 5


class SnapshotWeights(Section):
    kind: Literal["snapshots"]
    of: Name


Weights = PointWeights | DropoutWeights | DecoderWeights | SnapshotWeights


class Method(Section):
    weights: Weights = Field(discriminator="kind")
    # Changes to the recipe's training block, for this method alone.
    training: dict[str, Any] | None = None

    @property
    def builds_on(self) -> str | None:
        """The method whose run this one reuses in place of training."""
        return self.weights.of if isinstance(self.weights, SnapshotWeights) else None

    @property
    def snapshots(self) -> int:
        return self.weights.snapshots if isinstance(self.weights, PointWeights) else 0
