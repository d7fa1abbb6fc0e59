#!/bin/bash
# A real single-node Kubernetes, with kubectl, helm and ctr. enclosure.sh lists the commands.
# Pods reach programs on the node at 10.244.0.1. The kubelet's port takes any caller inside the enclosure.
# shellcheck source=.ci/host/enclosure.sh
source "$(dirname "$0")/enclosure.sh"

install() {
  local name
  from_conda kubernetes-{server,node,client}=1.34 kubernetes-helm etcd
  from_debian containernetworking-plugins conntrack libnetfilter-cthelper0 dnsmasq-base libnftables1 libjansson4 libdbus-1-3
  for name in etcd helm kube{ctl,let,-apiserver,-controller-manager,-scheduler,-proxy}; do
    ln -sf "$tools/conda/bin/$name" "$tools/bin/$name"
  done
}

image() { archive "$@" | run ctr images import - >/dev/null; }

write_settings() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  openssl genrsa -out accounts.key 2048
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=node -keyout tls.key -out tls.crt \
    -addext "subjectAltName=IP:$node,IP:10.96.0.1,DNS:kubernetes.default.svc"
  cat >kubeconfig <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://$node:6443", certificate-authority: $state/tls.crt}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: admin}}]
current-context: test
END
  mkdir cni
  cat >cni/10-bridge.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END
  cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:1"
  # Ask for no better OOM score than the caller's own, and load no AppArmor profile into the machine.
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "$debian/usr/lib/cni"
  conf_dir = "$state/cni"
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
oomScoreAdj: $(</proc/self/oom_score_adj)
maxOpenFiles: $(ulimit -n)
failSwapOn: false
clusterDNS: [$node]
clusterDomain: cluster.local
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volume-plugins
# An image that is collected could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
}

# In place of CoreDNS, which is not packaged: the A records of Services, with its default TTL of 5 s.
publish_names() {
  # shellcheck disable=SC2016 # jq has variables of its own
  local records='.[1].items as $slices | .[0].items[] | .metadata as $service
    | "\($service.name).\($service.namespace).svc.cluster.local" as $name
    | if .spec.clusterIP != "None" then "\(.spec.clusterIP // empty) \($name)" else
        $slices[] | select(.metadata | .namespace == $service.namespace and .labels["kubernetes.io/service-name"] == $service.name)
        | .endpoints[]? | select(.conditions.ready)
        | "\(.addresses[0]) \($name)", "\(.addresses[0]) \(.hostname // empty).\($name)" end'
  while sleep 1; do
    curl -fsS --cacert tls.crt --oauth2-bearer "$(cut -d, -f1 tokens.csv)" \
      "https://$node:6443"/{api/v1/services,apis/discovery.k8s.io/v1/endpointslices} | jq -rs "$records" >hosts.new || continue
    cmp -s hosts.new hosts && continue
    mv hosts.new hosts
    kill -HUP "$1"
  done
}

# The kubelet exits unless it reads these values or can set them, and they are the whole machine's.
# It reads them from plain files instead, which exist in this mount namespace alone.
stand_in_for_sysctls() {
  local setting
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    mkdir -p "/run/sysctl/${setting%/*}"
    echo "${setting#*=}" >"/run/sysctl/${setting%=*}"
    mount --bind "/run/sysctl/${setting%=*}" "/proc/sys/${setting%=*}"
  done
}

serve() {
  stand_in_for_sysctls
  ip link add cni0 address 02:00:00:00:00:01 type bridge
  ip address add "$node/24" dev cni0
  ip link set cni0 up
  ip route add 10.96.0.0/24 dev cni0
  write_settings
  touch hosts enclosed

  start containerd containerd --config containerd.toml
  start etcd etcd --data-dir etcd --unsafe-no-fsync
  # With SizeBasedListCostEstimate, this release of etcd makes the API server log an error every second.
  start kube-apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$node" \
    --service-cluster-ip-range 10.96.0.0/24 --tls-cert-file tls.crt --tls-private-key-file tls.key \
    --token-auth-file tokens.csv --authorization-mode RBAC --service-account-issuer https://issuer.invalid \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
    --kubelet-preferred-address-types InternalIP \
    --feature-gates MutatingAdmissionPolicy=true,SizeBasedListCostEstimate=false \
    --runtime-config admissionregistration.k8s.io/v1beta1=true
  start dnsmasq dnsmasq --keep-in-foreground --conf-file=/dev/null --log-facility=- --user=root --pid-file= --no-resolv \
    --no-hosts --addn-hosts="$state/hosts" --local=/#/ --local-ttl=5 --listen-address="$node" --bind-interfaces
  local dns=$!
  wait_for 240 "the API server" kubectl get --raw /readyz
  start kube-controller-manager kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --service-account-private-key-file accounts.key --root-ca-file tls.crt --flex-volume-plugin-dir /var/lib/volume-plugins
  start kube-scheduler kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
  start kubelet kubelet --kubeconfig kubeconfig --config kubelet.yaml --node-ip "$node"
  start kube-proxy kube-proxy --kubeconfig kubeconfig --cluster-cidr 10.244.0.0/24 --conntrack-max-per-core 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 \
    --oom-score-adj "$(</proc/self/oom_score_adj)" --feature-gates KubeletInUserNamespace=true
  start names publish_names "$dns"
  # The cluster ends with any one of its parts.
  wait -n
}

ready_or_ended() {
  first_process >/dev/null || return 0
  sleep 0.5
  run kubectl wait --for=condition=Ready node/node --timeout=10s && run kubectl get serviceaccount default
}

up() {
  enclose
  wait_for 120 containerd run ctr version
  mkdir "$state/pause"
  cp "$debian/usr/bin/catatonit" "$state/pause/pause"
  image localhost/pause:1 "$state/pause" '{"Entrypoint": ["/pause", "-P"], "User": "65535:65535"}'
  wait_for 240 "the node" ready_or_ended
  first_process >/dev/null || fail "a part of it exited; see $dir/log"
}

main "$@"
