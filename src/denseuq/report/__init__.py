"""Stored statistics become tables, verdicts, figures and pages here."""
