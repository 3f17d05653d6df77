"""The figures of networks.md."""
