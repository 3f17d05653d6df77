#!/usr/bin/env bash
# Turn a bare Debian 12 into the image. Dockerfile and singularity.def both call this, as root.
#
#   install.sh CUDA TEMPLATES
#
# CUDA is 12.6, 13 or cpu. TEMPLATES is yes, or no to leave TemplateFlow's files out.
# TORCH_INDEX replaces PyTorch's own index; if it is empty, pip looks only where it is configured to.
set -euo pipefail
umask 022

case "${1-} ${2-}" in
    12.6\ yes | 12.6\ no) build=cu126 ;;
    13\ yes | 13\ no) build=cu130 ;;
    cpu\ yes | cpu\ no) build=cpu ;;
    *) echo "install.sh: CUDA is 12.6, 13 or cpu, and TEMPLATES is yes or no; got '$*'." >&2; exit 2 ;;
esac
cd "$(dirname "$0")/.."
prefix=/opt/rest2task
packages=$prefix/lib/python3.11/site-packages

# torch.compile builds its kernels at run time, with g++ and Python's headers.
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -qq --no-install-recommends ca-certificates g++ python3-dev python3-venv
apt-get clean
rm -rf /var/lib/apt/lists/*

# A CUDA build of torch brings the CUDA runtime and cuDNN, at versions that it pins.
export PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
python3 -m venv "$prefix"
"$prefix/bin/pip" wheel --quiet --no-deps --wheel-dir dist .
PIP_EXTRA_INDEX_URL=${TORCH_INDEX-https://download.pytorch.org/whl/$build} \
    "$prefix/bin/pip" install --quiet --no-compile --constraint requirements.txt \
    "$(grep '^torch==' requirements.txt)+$build" dist/*.whl
"$prefix/bin/pip" check
# On all cores, where pip would take one. A few files are for newer Pythons, and fail.
"$prefix/bin/python" -m compileall -qq -j 0 "$packages" || true

if [ "$2" = yes ]; then
    TEMPLATEFLOW_HOME=/opt/templateflow "$prefix/bin/rest2task-templates"
fi

install --mode 644 container/user_caches.py "$packages"
echo "import user_caches" >"$packages/user_caches.pth"
