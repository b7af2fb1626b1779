#!/usr/bin/env bash
# usage: with_node.sh COMMAND...
# Gives the API server of KUBECONFIG its controllers, and one node: the folder `node`, booted by the
# qemu in the folder `emulator`.
set -euo pipefail

for part in kube-controller-manager kube-scheduler; do
  $part --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 &>"$part.log" &
done

# qemu's guest finds this machine's loopback at 10.0.2.2.
kubectl config view --flatten |
  sed 's|\( *\)server: https://127.0.0.1|\1tls-server-name: kubernetes\n\1server: https://10.0.2.2|' >node/etc/kubeconfig
rm -f node.ext4
mkfs.ext4 -q -E lazy_itable_init=0 -O ^has_journal -d node node.ext4 16G
mount --bind . emulator/mnt
chroot emulator env --chdir /mnt qemu-system-x86_64 \
  -accel tcg -cpu max,la57=off -smp 3 -m 10G -nodefaults -display none -serial file:node.log \
  -kernel node/vmlinuz -initrd node/initrd.img -drive file=node.ext4,format=raw,if=virtio,cache=unsafe \
  -append 'root=/dev/vda rw init=/usr/local/bin/node_init.sh console=ttyS0 net.ifnames=0 mitigations=off quiet' \
  -nic user,model=virtio-net-pci,ipv6=off,hostfwd=tcp:127.0.0.1:10250-:10250 &

kubectl wait node/localhost --for create --timeout 20m
kubectl wait node/localhost --for condition=Ready --timeout 5m
"$@"
