"""Sharp images, as uint8 RGB."""

from denseuq.data.images import read_image as read_target

__all__ = ["read_target"]
