"""Corrections to a finished run's confidence (sections 5.1 and 5.3), and the file that holds them."""
