"""Heads that are taught by samples (section 3), one module for each kind in params.yaml."""
