"""This package holds the checks of `denseuq doctor`."""
