"""Measuring speed. It needs no data and no download, since time does not depend on what the weights are."""
