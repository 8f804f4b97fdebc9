"""Finding, reading, generating and storing images."""
