"""Each kind of decoder in params.yaml has a module here."""
