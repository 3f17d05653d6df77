"""The figures of docs/validation/results.md."""
