"""Ways to alter a simulated person's files, as tools and people do."""

import gzip
import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel import cifti2

from rest2task_app.simulate.study import SPACE
from tests.support import maps_of, rest2task

ENDINGS = {
    "bold": "_desc-preproc_bold.nii.gz",
    "mask": "_desc-brain_mask.nii.gz",
    "sidecar": "_desc-preproc_bold.json",
    "confounds": "_desc-confounds_timeseries.tsv",
}


class RestRun:
    """The four files of a run that `write_study` made."""

    def __init__(self, root, label="a"):
        self.root, self.folder = root, root / f"sub-{label}" / "func"
        self.files = [next(self.folder.glob(f"*{ending}")) for ending in ENDINGS.values()]
        self.bold, self.mask, self.sidecar, self.confounds = self.files

    def rename(self, old, new, files=None):
        return [path.rename(respelled(path, old, new)) for path in files or self.files]

    def copy(self, old, new, files=None):
        return [shutil.copy(path, respelled(path, old, new)) for path in files or self.files]

    def into_session(self, session):
        label = self.folder.parent.name
        return self.copy(
            f"{label}/func/{label}", f"{label}/ses-{session}/func/{label}_ses-{session}"
        )

    def decoy(self, old, new):
        """A copy of the run's name whose data would give other maps."""
        save(path := respelled(self.bold, old, new), load(self.bold)[::-1], self.affine)
        return path

    @property
    def affine(self):
        return nib.load(self.bold).affine

    def edit_table(self, change):
        table = change(pd.read_csv(self.confounds, sep="\t"))
        table.to_csv(self.confounds, sep="\t", index=False, na_rep="n/a")


def respelled(path, old, new):
    """Only the last three parts of the path, which are the dataset's own, are changed."""
    own = path.relative_to(path.parents[2]).as_posix()
    changed = path.parents[2] / own.replace(old, new)
    changed.parent.mkdir(parents=True, exist_ok=True)
    return changed


def load(path):
    return nib.load(path).get_fdata(dtype=np.float32)


def save(path, values, affine):
    nib.Nifti1Image(values, affine).to_filename(path)


def edit_image(path, change):
    save(path, change(load(path)), nib.load(path).affine)


def edit_header(path, **fields):
    """Change a gzipped NIfTI-1 header, and leave the data as they are."""
    content = gzip.decompress(path.read_bytes())
    header = nib.Nifti1Header(content[:348], check=False)
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(gzip.compress(header.binaryblock + content[348:], 1))


def reorient(path):
    """From RAS to an order with every axis moved and one reversed."""
    image = nib.load(path)
    image.as_reoriented([[2, -1], [0, 1], [1, 1]]).to_filename(path)


def refine(path):
    """Each voxel becomes eight."""
    image = nib.load(path)
    values = np.asanyarray(image.dataobj).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    save(path, values, image.affine @ nib.affines.from_matvec(np.eye(3) / 2, [-0.25] * 3))


def unfetch(path):
    path.unlink()
    path.symlink_to(f"../../.git/annex/objects/Xx/MD5E-s1--0{path.suffix}")


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def surface(vertices):
    """An axis of some vertices of a left cortex that has no known mesh."""
    return cifti2.BrainModelAxis.from_surface(np.asarray(vertices), 5000, "CortexLeft")


def save_cifti(path, values, rows, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = nib.Cifti2Image(np.asarray(values, np.float32), (rows, columns))
    image.to_filename(path)
    return path


def save_gifti(path, values, **options):
    """Write rows x the vertices of both hemispheres. `path` has `hemi-L` in its name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    halves = np.split(np.array(values, np.float32, ndmin=2), 2, axis=1)
    for side, half in zip("LR", halves, strict=True):
        arrays = [nib.gifti.GiftiDataArray(row.copy(), **options) for row in half]
        nib.GiftiImage(darrays=arrays).to_filename(hemisphere(path, side))
    return path


def hemisphere(path, side):
    return path.with_name(path.name.replace("hemi-L", f"hemi-{side}"))


def load_gifti(path):
    """One map, over the vertices of both hemispheres."""
    return np.concatenate([nib.load(hemisphere(path, side)).agg_data() for side in "LR"])


def predict(root, output, model, *options, **checks):
    """The command's result, and the maps of sub-a in the order of their contrasts."""
    result = rest2task(root, output, "participant", "--model", model, *options, **checks)
    return result, np.array(list(maps_of(output, "a").values()))


def sidecar_of(output, label="a"):
    return json.loads(min(output.glob(f"sub-{label}/**/*_stat-z_*.json")).read_text())


OTHER_SPACE = (SPACE, "space-MNI152NLin6Asym")
