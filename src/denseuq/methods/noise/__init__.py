"""The noise-head axis (section 1.1), one module for each kind in params.yaml."""
