"""Point the libraries' caches at a temporary folder of this user's, since HOME may be unusable.

Every Python process of the image imports this on start. The path cannot be fixed in the image:
under Singularity, all users of a node share /tmp.
"""

import os
import tempfile
from pathlib import Path

VARIABLES = (
    "CUDA_CACHE_PATH",
    "MPLCONFIGDIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "XDG_CACHE_HOME",
)

root = Path(tempfile.gettempdir(), f"rest2task-{os.getuid()}")
if not os.path.lexists(root):
    root.mkdir(mode=0o700, exist_ok=True)
if root.lstat().st_uid != os.getuid():  # compiled kernels are loaded from here
    root = Path(tempfile.mkdtemp(prefix="rest2task-"))
for name in VARIABLES:
    os.environ.setdefault(name, str(root / name.lower()))
