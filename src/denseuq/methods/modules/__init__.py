"""A user's own module knows nothing of this package, and is only ever called."""
