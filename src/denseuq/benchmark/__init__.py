"""The benchmark measures speed. It needs no data and no download, since time does not depend on the weights."""
