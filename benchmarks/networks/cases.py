"""The accuracy and cost figures of docs/validation/neural.md: `python -m benchmarks networks [CASE ...]`.

Each row trains a model with the command and `--preset quick`, and predicts people whom it has not
seen. The independent scorer reads the maps.
"""

import json
import shutil
from pathlib import Path

import pandas as pd

from benchmarks.meter import measure
from benchmarks.running import run_cases
from rest2task_app.arrays import section
from rest2task_app.models.bundle import load_bundle
from rest2task_app.settings import BASELINE, METHOD_NAMES
from testdata.shared import script

PEOPLE = [f"{number:03d}" for number in range(1, 61)]
TESTED = PEOPLE[40:]
PLAIN = "--no-reports", "--nprocs", 1, "--participant-label"
PAPERS_FORM = {"input": "scaled", "target": "map", "joint": False}
FORMS = {
    "the paper's form": PAPERS_FORM,
    "+ one network": PAPERS_FORM | {"joint": True},
    "+ difference": {"input": "scaled"},
    "+ denoised (quick)": {},
    "+ connectivity": {"input": "connectivity"},
}


def cohort(work: Path) -> Path:
    if not (work / "cohort/truth/truth.npz").exists():
        script("cohort/make_cohort.py", work / "cohort", "--subjects", len(PEOPLE), "--mm", 8)
    return work / "cohort"


def trial(work: Path, method: str, people: int = 40, **options: object) -> dict[str, float]:
    """Results are kept, so that the cases share them."""
    name = "-".join(
        map(str, [method, people, *(x for pair in sorted(options.items()) for x in pair)])
    )
    if not (result := work / f"{name}.json").exists():
        result.write_text(json.dumps(_trial(cohort(work), work / name, method, people, options)))
        shutil.rmtree(work / name)
    print(name, result.read_text(), flush=True)
    return json.loads(result.read_text())


def _trial(study: Path, output: Path, method: str, people: int, options: dict) -> dict[str, float]:
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir()
    lines = [f"[{method}]", *(f"{key} = {json.dumps(value)}" for key, value in options.items())]
    (config := output / "config.toml").write_text("\n".join(lines))
    start = "rest2task_app", study / "fmriprep", output
    training = measure(
        *(*start, "group", "-d", f"statmaps={study / 'statmaps'}", "--steps", "train"),
        *("--method", method, "--preset", "quick", "--config", config, *PLAIN, *PEOPLE[:people]),
    )
    predicting = measure(*start, "participant", *PLAIN, *TESTED)
    scores = json.loads(script("cohort/score.py", study, output, method))
    (weights,) = (output / "models" / method).glob("*.safetensors")
    return scores[method] | {
        "group mean's r": scores["group mean"]["r"],
        "training CPU s": round(training.cpu_seconds),
        "GB": round(training.peak / 1e9, 2),
        "CPU s a person": round(predicting.cpu_seconds / len(TESTED), 1),
        "model MB": round(weights.stat().st_size / 1e6, 1),
    }


def methods(work: Path) -> pd.DataFrame:
    return pd.DataFrame({name: trial(work, name) for name in METHOD_NAMES if name != BASELINE}).T


def sixteen(work: Path) -> pd.DataFrame:
    return pd.DataFrame({name: trial(work, name, 16) for name in ("swifun", "brainvolcnn")}).T


def forms(work: Path) -> pd.DataFrame:
    rows = {
        (name, label): trial(work, name, **options)
        for name in ("swifun", "brainvolcnn")
        for label, options in FORMS.items()
    }
    return pd.DataFrame(rows).T


def losses(work: Path) -> pd.DataFrame:
    chosen = {"mse": {}, "contrastive": {"loss": "contrastive"}, "hinged": {"loss": "hinged"}}
    rows = {k: trial(work, "swifun", input="connectivity", **own) for k, own in chosen.items()}
    return pd.DataFrame(rows).T


def laptop(work: Path) -> pd.DataFrame:
    """The default steps, so six fits of each network, on 20 people and one core."""
    study, output = cohort(work), work / "laptop"
    shutil.rmtree(output, ignore_errors=True)
    usage = measure(
        *("rest2task_app", study / "fmriprep", output, "group", "--preset", "quick"),
        *("-d", f"statmaps={study / 'statmaps'}", "--method", "swifun", "brainvolcnn"),
        *("--participant-label", *PEOPLE[:20], "--nprocs", 1),
    )
    print(usage)
    return pd.read_csv(output / "group/overall.tsv", sep="\t", index_col="method").iloc[:, :3]


def full_size(work: Path) -> pd.DataFrame:
    """SwiFUN's paper preset at 2 mm, so at 96^3: one update on one window, and one prediction."""
    study, output = work / "cohort-2mm", work / "full-size"
    if not (study / "truth/truth.npz").exists():
        script("cohort/make_cohort.py", study, "--subjects", 4, "--mm", 2, "--frames", 100)
    shutil.rmtree(output, ignore_errors=True)
    (config := work / "one-step.toml").write_text(
        "[swifun.training]\nepochs = 1\nepoch_samples = 1"
    )
    start = "rest2task_app", study / "fmriprep", output
    training = measure(
        *(*start, "group", "-d", f"statmaps={study / 'statmaps'}", "--steps", "train"),
        *("--method", "swifun", "--contrast", "story", "--config", config, *PLAIN, *PEOPLE[:3]),
    )
    predicting = measure(*start, "participant", *PLAIN, PEOPLE[3])
    weights = section("contrast1", load_bundle(output / "models/swifun").fit.weights)
    print(f"{sum(values.size for values in weights.values()):,} parameters")
    return pd.DataFrame({"training": vars(training), "predicting": vars(predicting)}).T


CASES = {case.__name__: case for case in (methods, sixteen, forms, losses, laptop, full_size)}


def main() -> None:
    run_cases("networks", __doc__, CASES)
