"""Encoders, one module for each kind in params.yaml."""
