"""The figures of docs/validation/analyses.md."""
