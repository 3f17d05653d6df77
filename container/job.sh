#!/usr/bin/env bash
# Run inside the image: the main job, as a cluster would run it.
# /data holds what rest2task-demo wrote, and /out is empty.
set -euo pipefail

echo "Checking the conditions: not root, no HOME, a read-only image and inputs, no network."
[ "$(id -u)" != 0 ]
[ ! -w "$HOME" ]
[ ! -w /opt/rest2task ]
[ ! -w /data ]
[ "$(wc -l </proc/net/route)" -le 1 ]

{
    rest2task /data/study/fmriprep /out group -d statmaps=/data/study/statmaps --folds 3
    rest2task /data/patient/fmriprep /out participant
} 2>&1 | tee /tmp/log
if grep -i -E 'traceback|matplotlib|permission denied|read-only' /tmp/log; then exit 1; fi

python - <<'PYTHON'
import importlib
import pkgutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import torch

import rest2task_app

score = pd.read_csv("/out/group/overall.tsv", sep="\t", index_col="method").individual_r["ensemble"]
assert score > 0.25, score
assert Path("/out/group.html").exists() and Path("/out/sub-new.html").exists()
maps = list(Path("/out").glob("sub-new/func/*_statmap.nii.gz"))
assert maps
for path in maps:
    demo = nib.load(Path("/data/results", path.relative_to("/out")))
    np.testing.assert_allclose(nib.load(path).get_fdata(), demo.get_fdata(), atol=1e-3)
print(f"individual_r is {score:.2f}, and {len(maps)} maps equal the demo's.")

for module in pkgutil.walk_packages(rest2task_app.__path__, "rest2task_app."):
    importlib.import_module(module.name)
print("Every module imports without the development packages.")

assert torch.compile(lambda x: 2 * x + 1)(torch.ones(4)).tolist() == [3] * 4
print(f"torch {torch.__version__} compiles.")
PYTHON
