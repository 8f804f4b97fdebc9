"""This package finds, reads, generates and stores images and their targets."""
