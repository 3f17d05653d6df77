"""What rest2task is timed against, as commands that import nothing of rest2task.

python -m benchmarks.performance.rivals nilearn BOLD MASK DESIGN.npz
python -m benchmarks.performance.rivals conntask PACKAGE STUDY BASIS.npz RESULT.npy
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np


def nilearn(bold: Path, mask: Path, design: Path) -> None:
    """Mask, censor and regress one run."""
    from nilearn.maskers import NiftiMasker

    given = np.load(design)
    masker = NiftiMasker(mask, standardize=None, reports=False)
    masker.fit_transform(bold, confounds=given["confounds"], sample_mask=given["kept"])


def conntask(package: Path, study: Path, basis: Path, result: Path) -> None:
    """Features, then five folds for each contrast, saved as people x contrasts x locations."""
    sys.path.insert(0, str(package))
    from conntask_ni import extract_features, model_and_predict, utils

    given, people = np.load(basis), sorted(study.glob("statmaps/sub-*"))
    networks, parcels, folds = given["networks"].T, given["parcels"], given["folds"]
    features = np.empty((len(networks), len(people), networks.shape[1]))
    for at, run in enumerate(sorted(study.glob("fmriprep/sub-*/func/*_bold.dtseries.nii"))):
        series = utils.read_multiple_ts_data([str(run)])
        seeds = extract_features.dual_regression(series, networks)
        features[:, at] = extract_features.weighted_seed2voxel(seeds, series)
    features = model_and_predict.proc_features(features)
    predicted = []
    for task in given["tasks"]:
        target = np.stack([_mean_map(person, task) for person in people], 1)
        validation = model_and_predict.ConnTaskCV(
            features, target, parcels, {"type": "glm"}, False, len(set(folds)), folds
        )
        validation.predict_CV()
        predicted.append(validation.pred_maps.T)
    np.save(result, np.stack(predicted, 1))


def _mean_map(person: Path, task: str) -> np.ndarray:
    paths = person.glob(f"func/*_task-{task}_*.dscalar.nii")
    return np.mean([nib.load(path).get_fdata()[0] for path in paths], 0)


if __name__ == "__main__":
    {"nilearn": nilearn, "conntask": conntask}[sys.argv[1]](*map(Path, sys.argv[2:]))
