"""The group analysis of finished runs."""
