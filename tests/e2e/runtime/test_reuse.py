"""A second run reuses all that still holds, and nothing else."""

import json
import os
import shutil
from collections import Counter

import nibabel as nib
import numpy as np
import pytest

from tests.e2e.runtime.helpers import LABELS, OPTIONS, assert_same_maps, entries
from tests.support import maps_of, rest2task, train


def only(study, pattern):
    (path,) = study.glob(pattern)
    return path


def rewrite_unnoticed(path, change):
    """Change an uncompressed image, and keep its size and modification time."""
    before, image = path.stat(), nib.load(path, mmap=False)
    values = change(np.asarray(image.dataobj))
    nib.Nifti1Image(values, image.affine, image.header).to_filename(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def other_run(study):
    rewrite_unnoticed(only(study, "*/sub-1/func/*_bold.nii"), lambda run: run[..., ::-1])


def other_mask(study):
    rewrite_unnoticed(only(study, "*/sub-1/func/*_mask.nii"), lambda m: m * np.roll(m, 1, 0))


def other_task_map(study):
    rewrite_unnoticed(only(study, "*/sub-1/func/*motor*_statmap.nii"), np.negative)


def other_confounds(study):
    path = only(study, "*/sub-1/func/*confounds_timeseries.tsv")
    header, first, *rows = path.read_text().splitlines(keepends=True)
    path.write_text("".join([header, first, *rows[::-1]]))


def other_repetition_time(study):
    """So slightly other that the drift regressors stay the same."""
    path = only(study, "*/sub-1/func/*_bold.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"RepetitionTime": 1.3}))


@pytest.fixture(scope="module")
def changeable(small, tmp_path_factory):
    """A study and its output, which each test changes and then brings up to date again."""
    study = shutil.copytree(small, tmp_path_factory.mktemp("changeable") / "study")
    for path in list(study.glob("*/sub-1/func/*.nii.gz")):
        nib.save(nib.load(path), path.with_suffix(""))
        path.unlink()
    train(study, study.with_name("out"), *OPTIONS)
    return study, study.with_name("out")


@pytest.fixture
def finished(undisturbed, tmp_path):
    return shutil.copytree(undisturbed, tmp_path / "finished")


def assert_as_if_from_nothing(study, output, fresh, *options):
    before = maps_of(output)
    train(study, output, *OPTIONS, *options)
    train(study, fresh, *OPTIONS, *options)
    assert_same_maps(output, fresh)
    assert any(not np.array_equal(before[name], now, True) for name, now in maps_of(fresh).items())


@pytest.mark.parametrize(
    "change", [other_run, other_mask, other_task_map, other_confounds, other_repetition_time]
)
def test_a_changed_input_is_never_served_from_the_cache(changeable, tmp_path, change):
    study, output = changeable
    change(study)
    assert_as_if_from_nothing(study, output, tmp_path)


@pytest.mark.parametrize("setting", [("--denoise", "gsr"), ("--random-seed", 1), ("--folds", 3)])
def test_a_changed_setting_is_never_served_from_the_cache(small, finished, setting):
    assert_as_if_from_nothing(small, finished, finished.with_name("fresh"), *setting)


def test_other_folds_read_no_run_again(small, finished, reads, extractions):
    train(small, finished, "--folds", 3)
    assert not reads
    assert not extractions


def test_damaged_entries_are_computed_again(small, finished, undisturbed, reads, extractions):
    for name in ("series", "residual", "runs", "maps", "mean"):
        for path in entries(finished, name)[: 1 if name == "residual" else None]:
            path.write_bytes(path.read_bytes()[:-500] + b"\x01" * 500)
    train(small, finished, *OPTIONS)
    assert len(extractions) == len(reads) == 1
    assert_same_maps(finished, undisturbed)


def test_each_run_is_read_once(small, tmp_path, reads, extractions):
    train(small, tmp_path, "--folds", 3, "--method", "ensemble", "conntask")
    assert list(Counter(reads).values()) == [1] * len(LABELS)
    assert len(extractions) == len(LABELS)


def test_without_a_cache_the_readings_do_not_grow_with_the_folds(small, tmp_path, reads):
    """A run is read for the mask, to learn the networks, and for its features."""
    counts = []
    for folds in (2, 6):
        reads.clear()
        train(small, tmp_path / str(folds), "--folds", folds, "--cache-gb", 0)
        counts.append(list(Counter(reads).values()))
    assert counts[0] == counts[1] == [3] * len(LABELS)


def test_a_bound_below_the_size_of_the_data_is_kept_and_changes_nothing(
    small, undisturbed, tmp_path
):
    def size(output):
        return sum(path.stat().st_size for path in output.glob(".cache/*/*"))

    bound = size(undisturbed) / 10
    train(small, tmp_path, *OPTIONS, "--cache-gb", bound / 1e9)
    assert 0 < size(tmp_path) <= bound
    assert_same_maps(tmp_path, undisturbed)


def test_prepared_runs_are_not_read_again(small, undisturbed, tmp_path, reads):
    rest2task(small / "fmriprep", tmp_path, "participant", "--steps", "prepare")
    assert len(reads) == len(LABELS)
    train(small, tmp_path, *OPTIONS)
    assert len(reads) == len(LABELS)
    assert_same_maps(tmp_path, undisturbed)


def test_preparing_more_than_the_cache_holds_is_a_clear_error(small, tmp_path):
    options = ("--steps", "prepare", "--cache-gb", 0)
    result = rest2task(small / "fmriprep", tmp_path, "participant", *options, status=74)
    assert "--cache-gb" in result.err
