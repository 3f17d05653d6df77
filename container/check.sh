#!/usr/bin/env bash
# Test the image without a container engine: run install.sh in a bare Debian, then use that
# system through chroot. Needs root, mmdebstrap, and a pip that finds torch's CPU build.
set -euo pipefail
umask 022
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'wait; rm -rf --one-file-system "$work"' EXIT
root=$work/root
user=54321 # in no password file

say() { echo "== $* (at $SECONDS s)"; }
section() { sed -n "/^%$1/,/^$/{/^ /p}" singularity.def; }

# As a build runs: root, with the network and next to no environment.
building() {
    env -i PATH=/usr/sbin:/usr/bin HOME=/root PIP_CERT=/mnt/certificates.crt \
        PIP_FIND_LINKS=/mnt/wheels TORCH_INDEX= chroot "$root" "$@"
}

# As a job runs: contained DATA OUT COMMAND... The mounts and the empty network end with it.
contained() {
    install -d --owner "$user" --group "$user" "$2"
    # shellcheck disable=SC2016
    env -i HOME=/nonexistent PATH=/usr/sbin:/usr/bin unshare --mount --net bash -ec '
        root=$1 user=$2 environment=$3 data=$4 out=$5
        shift 5
        mount --bind -o ro "$root" "$root"
        mount --bind -o ro "$data" "$root/data"
        mount --bind "$out" "$root/out"
        mount --rbind /proc "$root/proc"
        mount -t tmpfs tmpfs "$root/tmp"
        mount -t tmpfs tmpfs "$root/dev/shm"
        exec chroot --userspec "$user:$user" --groups "" "$root" \
            bash -ec "$environment; exec \"\$@\"" job "$@"
    ' contained "$root" "$user" "$(section environment)" "$@"
}

say "A bare Debian 12"
unshare --mount mmdebstrap --quiet --variant=apt --dpkgopt=force-unsafe-io bookworm "$root"
mkdir -p "$root"/{data,out,opt/source} "$work/nothing"
section files | while read -r from to; do cp -r "$from" "$root$to"; done
cp /etc/ssl/certs/ca-certificates.crt "$root/mnt/certificates.crt"
python3 -m pip download --quiet --no-deps --dest "$root/mnt/wheels" \
    --python-version 3.11 "$(grep '^torch==' requirements.txt)+cpu"

say "install.sh"
building bash /opt/source/container/install.sh cpu no >"$work/log" 2>&1 || { cat "$work/log"; exit 1; }

say "Every installed version is pinned"
building /opt/rest2task/bin/pip list --format freeze --exclude pip --exclude rest2task |
    sed -E 's/\+cpu$//; :name; s/^([^=]*)[_.]/\1-/; t name' >"$work/installed"
if grep --invert-match --ignore-case --line-regexp --fixed-strings --file requirements.txt "$work/installed"; then
    exit 1
fi

say "The demo, installed from a git URL, beside the next two"
{
    python3 -m pip install --quiet --no-deps --target "$root/mnt/git" "git+file://$PWD"
    contained "$work/nothing" "$work/git" \
        env PYTHONPATH=/mnt/git python /mnt/git/bin/rest2task-demo /out
    test -s "$work/git/results/sub-new.html"
} &
from_git=$!

say "The demo, installed from a wheel"
contained "$work/nothing" "$work/demo" rest2task-demo /out

say "The main job"
contained "$work/demo" "$work/results" bash /opt/source/container/job.sh

wait "$from_git"
say "All passed"
