"""From network time series to the next task. Arrays in, arrays out."""
