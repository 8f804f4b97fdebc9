"""Depth in metres from one image."""
