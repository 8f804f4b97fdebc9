"""Each kind of deblurring network in params.yaml has a module here. They take images of any size.

The deblurring networks keep an image's size. One that is longer than `network.tile` is cut into tiles with margins,
which share their draws. MPRNet pools over its whole input, so its tiles differ slightly from one pass. DeepDeblur's
adversarial term is left to `cgan`. For `tta`, only the network's change to a rescaled view is resampled, since
resampling the image would blur it again.
"""
