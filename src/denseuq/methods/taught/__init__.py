"""On the taught axis, heads learn from samples (section 3). It has one module for each kind in params.yaml.

The taught axis adds heads that learn to imitate a sampled map (section 3).
"""
