#!/usr/bin/env bash
# usage: check_image.sh FOLDER [PYTEST OPTIONS...]
# Builds deploy/Dockerfile with no registry, and runs the chart's pods from it: see check_image.py.
# Needs root, debootstrap, buildah, runc, ip, weed (SeaweedFS), the project's test environment on
# the path, and helm in DCOSIM_KUBE_BIN. Mirrors come from DEBIAN_MIRROR, PIP_INDEX_URL, PIP_CERT
# and HF_ENDPOINT. All that it leaves is in FOLDER, and makes the next run quicker.
set -euo pipefail

# Mounts go when the script ends, however it ends.
[[ -v DCOSIM_CHECK ]] || DCOSIM_CHECK='' exec unshare --mount "$0" "$@"
DCOSIM_CHECK=$(realpath -m "${1:?usage: check_image.sh FOLDER [PYTEST OPTIONS...]}")
shift
project=$(realpath "$(dirname "$0")/../..")
mkdir -p "$DCOSIM_CHECK" && cd "$DCOSIM_CHECK"

buildah() { command buildah --root "$PWD/images" --runroot "$PWD/run" --storage-driver overlay "$@"; }

# In place of python:3.13-slim: the same Debian, with Debian's own Python 3.13.
if ! buildah inspect --type image localhost/base &>/dev/null; then
  [[ -d base ]] || debootstrap --variant=minbase \
    --include=python3-venv,python-is-python3,ca-certificates trixie base ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
  empty=$(buildah from scratch)
  buildah add --quiet "$empty" base /
  buildah config --env PATH=/usr/sbin:/usr/bin "$empty"
  buildah commit --quiet --rm "$empty" localhost/base
fi

printf '[global]\ncert = /run/pip.crt\nindex-url = %s\n' "${PIP_INDEX_URL:-}" >pip.conf
buildah build --layers --pull-never --isolation chroot --format docker \
  --volume "$PWD/pip.conf:/etc/pip.conf:ro" \
  --volume "${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}:/run/pip.crt:ro" \
  --ignorefile "$project/deploy/Dockerfile.dockerignore" --file "$project/deploy/Dockerfile" \
  --build-arg BASE=localhost/base --tag localhost/dcosim "$project"
buildah inspect --type image localhost/dcosim >image.json
buildah rm --all >/dev/null
ln -sfn "$(buildah mount "$(buildah from --pull-never localhost/dcosim)")" root

hf download sentence-transformers/all-MiniLM-L6-v2 --local-dir model \
  --include '*.json' --include model.safetensors

# From here on there is no way out to any network.
mkdir -p /run/netns && mount -t tmpfs none /run/netns
unshare --net pytest "$project/tests/cluster/check_image.py" --basetemp "$PWD/pods" "$@"
