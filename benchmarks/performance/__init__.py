"""The figures of performance.md."""
