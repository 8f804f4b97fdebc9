"""Each kind of deblurring network in params.yaml has a module here. They take images of any size."""
