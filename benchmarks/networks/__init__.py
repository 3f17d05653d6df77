"""The figures of docs/validation/neural.md."""
