"""Heads, one module for each kind in params.yaml."""
