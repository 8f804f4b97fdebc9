"""The noise axis (section 1.1) has one module for each kind in params.yaml.

The noise axis adds a head that learns the noise of each pixel (section 1.1). For depth and deblurring, every kind is
the Gaussian of Eq. 7, so `kendall_gal` is there `dual_head` with dropout.
"""
