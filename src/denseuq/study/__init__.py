"""This package plans a study's jobs, runs them, and audits and publishes their results."""
