"""Each kind of encoder in params.yaml has a module here."""
