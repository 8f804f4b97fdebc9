"""The noise axis (section 1.1) has one module for each kind in params.yaml."""
