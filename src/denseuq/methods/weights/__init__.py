"""The weights axis has one module for each kind in params.yaml."""
