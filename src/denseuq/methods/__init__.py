"""A method gets several predictions from a network. No method names a task."""
