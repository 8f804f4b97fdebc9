"""The refinement axis (Eq. 31-33) has one module for each kind in params.yaml.

The refinement axis changes the prediction of a trained run (Eq. 31-33).
"""
