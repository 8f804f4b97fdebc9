"""On the taught axis, heads learn from samples (section 3). It has one module for each kind in params.yaml."""
