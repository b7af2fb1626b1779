#!/usr/bin/env bash
# usage: check_kubelet.sh FOLDER [PYTEST OPTIONS...]
# Builds the image and a node's disk with no registry, and runs check_kubelet.py against that node.
# Needs root, DCOSIM_TOOLS, DCOSIM_KUBE_BIN and the programs below. Mirrors come from DEBIAN_MIRROR,
# PIP_INDEX_URL, PIP_CERT and HF_ENDPOINT. All that it leaves is in FOLDER, and makes the next run quicker.
set -euo pipefail
PATH=${DCOSIM_KUBE_BIN:?}:$PATH
hash debootstrap buildah ip mkfs.ext4 pytest hf kubelet kube-{proxy,scheduler,controller-manager} coredns weed

# Mounts and processes go when the script ends, however it ends.
[[ -v DCOSIM_CHECK ]] || DCOSIM_CHECK='' exec unshare --pid --kill-child --mount-proc "$0" "$@"
DCOSIM_CHECK=$(realpath -m "${1:?usage: check_kubelet.sh FOLDER [PYTEST OPTIONS...]}")
shift
here=$(realpath "$(dirname "$0")")
project=$here/../..
mkdir -p "$DCOSIM_CHECK" && cd "$DCOSIM_CHECK"

buildah() { command buildah --root "$PWD/images" --runroot "$PWD/run" --storage-driver overlay "$@"; }

debian() { # FOLDER PACKAGES
  [[ -d $1 ]] && return
  rm -rf partial
  debootstrap --variant=minbase --include="$2" trixie partial ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
  mv partial "$1"
}

image_of() { # NAME PATH SETTINGS...
  buildah inspect --type image "localhost/$1" &>/dev/null && return
  empty=$(buildah from scratch)
  buildah add --quiet "$empty" "$2" /
  buildah config "${@:3}" "$empty"
  buildah commit --quiet --rm "$empty" "localhost/$1"
}

debian emulator qemu-system-x86 # qemu 7.2 crashes the pods
debian node linux-image-cloud-amd64,initramfs-tools,containerd,containernetworking-plugins,iptables,iproute2,busybox-static
image_of pause node/usr/bin/busybox --entrypoint '["/busybox", "sleep", "inf"]'

# In place of python:3.13-slim: the same Debian, with Debian's own Python 3.13.
debian base python3-venv,python-is-python3,ca-certificates
# The kernels must suit the emulated processor, which dask's idle work alone would keep busy.
image_of base base --env PATH=/usr/sbin:/usr/bin --env NUMBA_CPU_NAME=x86-64-v3 --env NUMBA_CPU_FEATURES=+avx2 \
  --env DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL=1s --env DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False \
  --env DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL=10s --env DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL=5s

printf '[global]\ncert = /run/pip.crt\nindex-url = %s\n' "${PIP_INDEX_URL:-}" >pip.conf
buildah build --layers --pull-never --isolation chroot --format docker \
  --volume "$PWD/pip.conf:/etc/pip.conf:ro" \
  --volume "${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}:/run/pip.crt:ro" \
  --ignorefile "$project/deploy/Dockerfile.dockerignore" --file "$project/deploy/Dockerfile" \
  --build-arg BASE=localhost/base --tag localhost/dcosim "$project"

# The node's own containerd takes the images in here, for under emulation that needs five minutes.
rm -rf node/var/lib/containerd
for name in pause dcosim; do
  buildah push --quiet "localhost/$name" "docker-archive:/dev/stdout:localhost/$name:check" |
    unshare --net --pid --fork --root node --mount-proc sh -c 'rm -rf /run/containerd
      containerd --log-level fatal & ctr --connect-timeout 1m --namespace k8s.io images import -'
done
hf download sentence-transformers/all-MiniLM-L6-v2 --local-dir node/opt/model \
  --include '*.json' --include model.safetensors
cp "$DCOSIM_KUBE_BIN"/{kubelet,kube-proxy,coredns} "$here/node_init.sh" node/usr/local/bin

# From here on there is no network but a loopback of its own.
unshare --net bash -c 'ip link set lo up && "$@"' -- \
  "$DCOSIM_TOOLS/with-kubernetes" "$DCOSIM_KUBE_BIN" "$here/with_node.sh" \
  pytest "$here/check_kubelet.py" --basetemp "$PWD/pytest" "$@"
