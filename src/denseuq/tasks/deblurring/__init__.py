"""A sharp image from a blurred one."""
