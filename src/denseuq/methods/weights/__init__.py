"""The weights axis has one module for each kind in params.yaml.

The weights axis decides how the weights are drawn, which gives the epistemic map (Eq. 19-20). The encoder runs only
once for each image, unless the draws change it or its input.
"""
