"""The latent axis (section 2.2), one module for each kind in params.yaml."""
