"""Deblurring networks, one module for each kind in params.yaml. They take images of any size."""
