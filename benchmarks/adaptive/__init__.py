"""The figures of docs/validation/adaptive.md."""
