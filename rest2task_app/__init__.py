"""Predict a person's task-fMRI activation maps from their resting scan."""

__version__ = "0.2.0"
