"""The `rest2task-demo` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from rest2task_app.cli.main import exit_status
from rest2task_app.cli.main import main as rest2task
from rest2task_app.errors import UsageError

TRAINING_SUBJECTS = 30
OPTIONS = (
    "--steps train evaluate traits fuse --method ensemble conntask --maps measured ensemble "
    "--traits ability unrelated --permutations 500 "
    "--fusion iva tiva --components 5 --group-column group"
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="rest2task-demo",
        description="Map a simulated patient with no model; then train on a simulated study, evaluate "
        "and analyse it, and predict that patient.",
    )
    parser.add_argument(
        "output_dir", type=Path, metavar="OUTPUT_DIR", help="where the study and the results go"
    )
    parser.add_argument(
        "--simulate-only",
        action="store_true",
        help="write the study and the patient, as the tutorials need them, and stop",
    )
    chosen = parser.parse_args(argv)
    root = chosen.output_dir
    status = exit_status(lambda: _simulate(root))
    if status or chosen.simulate_only:
        return status
    results, study = root / "results", root / "study"
    group = [study / "fmriprep", results, "group", "-d", f"statmaps={study / 'statmaps'}"]
    references = [study / "networks.nii.gz", study / "networks.tsv"]
    patient, networks = root / "patient/fmriprep", root / "networks"
    one = ["participant", "--t1w", "-d", f"statmaps={root / 'patient/statmaps'}"]
    for arguments in (
        [patient, networks, *one, "--function", "language"],  # the one that is simulated
        [*group, *OPTIONS.split(), "--references", *references],
        [patient, results, *one],
    ):
        print("\n$ rest2task", *arguments, flush=True)
        if status := rest2task(list(map(str, arguments))):
            return status
    reports = networks / "sub-new.html", results / "group.html", results / "sub-new.html"
    print("\nThe data were simulated. Open these reports:", *reports, sep="\n  ")
    return 0


def _simulate(root: Path) -> None:
    from rest2task_app.simulate.patient import write_patient
    from rest2task_app.simulate.population import Population
    from rest2task_app.simulate.study import is_simulation, write_study
    from rest2task_app.simulate.traits import write_references, write_traits

    for folder in (root / "study", root / "patient"):
        if folder.exists() and not is_simulation(folder):
            raise UsageError(f"{folder} exists and is not the demo's. Choose another OUTPUT_DIR.")
    print(
        f"Simulating {TRAINING_SUBJECTS} people with rest and task maps, and a patient with a tumour.",
        flush=True,
    )
    population = Population(mm=8)
    people = write_study(
        root / "study", population, [f"{number:02d}" for number in range(1, TRAINING_SUBJECTS + 1)]
    )
    write_traits(root / "study", population, people)
    write_references(root / "study", population)
    patient = write_study(root / "patient", population, ["new"], repeats=0)["new"]
    write_patient(root / "patient", population, "new", patient)
