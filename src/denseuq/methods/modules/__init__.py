"""A user's own module, which knows nothing of this package and is only ever called."""
