"""The latent axis (section 2.2) has one module for each kind in params.yaml."""
