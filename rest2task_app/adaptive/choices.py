"""What the command line must know without importing the numerics."""

COMPARED = ("cycle", "paper", "default")
STOPPING = ("default-stop", "warm-stop", "misled-stop")
STRATEGIES = (*COMPARED, "paper-latent", "warm", "misled", *STOPPING)
SNRS = (1.0, 2.0, 3.0, 4.0)
BLOCKS = 20
