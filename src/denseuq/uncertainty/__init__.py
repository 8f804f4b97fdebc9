"""From draws to maps."""
