"""This package holds the validated form of params.yaml. Nothing here computes a result: it only yields values."""
