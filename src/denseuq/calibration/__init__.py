"""Calibrators correct a finished run's confidence (sections 5.1 and 5.3), and are stored in one file."""
