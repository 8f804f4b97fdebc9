"""An identity says which pretrained weights a result rests on."""

from typing import Any

from denseuq.config.section import Section


class EncoderIdentity(Section):
    name: str
    revision: str
    sha256: str
    channels: list[int]
    # Enough to rebuild a fine-tuned encoder without the model hub.
    architecture: dict[str, Any]
    # The mean and the deviation of each colour of its input, unless they are ImageNet's.
    statistics: tuple[tuple[float, ...], tuple[float, ...]] | None = None

    @property
    def summary(self) -> dict[str, str]:
        return {"name": self.name, "revision": self.revision, "sha256": self.sha256}
