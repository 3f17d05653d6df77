"""Predict a person's task-fMRI activation maps from their resting scan."""

import getpass
import os

__version__ = "0.3.1"

try:
    getpass.getuser()
except (KeyError, OSError):  # a container's user id may have no name, and MONAI's import needs one
    os.environ["USER"] = f"uid_{os.getuid()}"
