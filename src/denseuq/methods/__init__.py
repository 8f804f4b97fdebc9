"""Ways of getting several predictions from a network. No method names a task."""
