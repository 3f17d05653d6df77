"""What the command line must know without importing the numerics."""

COMPARED = ("cycle", "paper", "default")
STRATEGIES = (
    *COMPARED,
    "paper-latent",
    "warm",
    "misled",
    "default-stop",
    "warm-stop",
    "misled-stop",
)
SNRS = (1.0, 2.0, 3.0, 4.0)
BLOCKS = 20
