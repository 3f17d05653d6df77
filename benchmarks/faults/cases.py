"""How often planted faults are found, and how often sound data are doubted.

python -m benchmarks faults [CASE ...] [--work DIR]
"""

from benchmarks.faults.intervals import null_intervals
from benchmarks.faults.scans import real, simulated, training
from benchmarks.running import run_cases

CASES = {"simulated": simulated, "real": real, "training": training, "intervals": null_intervals}


def main() -> None:
    run_cases("faults", __doc__.splitlines()[0], CASES)
