"""The figures of adaptive-methods.md."""
