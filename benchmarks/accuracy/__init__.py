"""The figures of results.md and patient.md."""
