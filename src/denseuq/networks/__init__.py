"""trunk(image) -> features, and head(features, z) -> outputs."""
