#!/usr/bin/env bash
# Process 1 of the node that with_node.sh boots. Everything logs to the console.
set -euxo pipefail
export PATH=/usr/local/bin:/usr/sbin:/usr/bin

mount --make-rshared /
mount -t cgroup2 none /sys/fs/cgroup
modprobe -a overlay br_netfilter nf_conntrack virtio_net
echo 1 >/proc/sys/net/ipv4/ip_forward
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
ip route add default via 10.0.2.2
: >/etc/resolv.conf
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id

mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/pods.conflist <<'END'
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "isDefaultGateway": true, "ipMasq": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END
cat >/etc/containerd/config.toml <<'END'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:check"
cni.bin_dir = "/usr/lib/cni"
END
cat >/etc/kubelet.yaml <<'END'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDNS: [10.0.2.15]
clusterDomain: cluster.local
END
cat >/etc/Corefile <<'END'
. {
  kubernetes cluster.local {
    kubeconfig /etc/kubeconfig test
  }
}
END

containerd --log-level warn &
ctr --connect-timeout 2m version
coredns -conf /etc/Corefile &
# The API server reaches the kubelet by the node's name, through qemu's forwarded port.
kube-proxy --kubeconfig /etc/kubeconfig --hostname-override localhost &
kubelet --kubeconfig /etc/kubeconfig --hostname-override localhost --config /etc/kubelet.yaml &
wait
