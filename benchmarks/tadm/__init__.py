"""The figures of tadm.md."""
