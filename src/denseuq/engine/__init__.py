"""The one training loop, the one sampler, and stored runs."""
