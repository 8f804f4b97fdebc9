"""The refinement axis (Eq. 31-33) has one module for each kind in params.yaml."""
