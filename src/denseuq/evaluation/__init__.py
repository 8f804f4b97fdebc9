"""Checking predictions against their targets, and scoring them."""
