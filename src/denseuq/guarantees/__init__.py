"""Prediction sets with a promise on what they leave out."""
