"""The training loop, and all that is fitted to a run after it."""
