"""The weights axis, one module for each kind in params.yaml."""
