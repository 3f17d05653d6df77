"""Data with a planted truth, and the way to the real data, for both tests and benchmarks."""
