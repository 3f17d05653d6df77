"""The loop that runs during a scan."""
