"""The refinement axis (Eq. 31-33), one module for each kind in params.yaml."""
