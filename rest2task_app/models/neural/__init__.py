"""What the neural methods share, and the two volume networks."""
