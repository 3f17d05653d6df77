"""The neuroadaptive loop: choose the next task while the person is in the scanner."""
