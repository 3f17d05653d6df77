"""The training loop, and what else the neural methods share."""
