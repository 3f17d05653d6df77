"""The figures of analyses.md."""
