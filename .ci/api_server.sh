# shellcheck shell=bash disable=SC2154 # $scratch is from .ci/lib.sh
# A real kube-apiserver on loopback, with no kubelet and no controllers. Source it before end_of_installs.
need_apt openssl
need_conda kube-apiserver=kubernetes-server kubectl=kubernetes-client etcd

export KUBECONFIG=$scratch/kubeconfig KUBECACHEDIR=$scratch/cache HELM_CACHE_HOME=$scratch/cache

# start_api_server [FLAG...]: kubectl and helm then act on it. Sets $api_url, $api_ca, and the administrator's $api_token.
start_api_server() {
  local store peer port
  store=http://127.0.0.1:$(free_port) peer=http://127.0.0.1:$(free_port) port=$(free_port)
  api_url=https://127.0.0.1:$port api_ca=$scratch/certs/apiserver.crt api_token=$(openssl rand -hex 16)
  openssl genrsa -out "$scratch/accounts.key" 2048 2>/dev/null
  echo "$api_token,admin,admin,system:masters" >"$scratch/tokens.csv"
  start etcd etcd --data-dir "$scratch/etcd" --unsafe-no-fsync --listen-client-urls "$store" \
    --advertise-client-urls "$store" --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" \
    --initial-cluster "default=$peer"
  api_command=(kube-apiserver --etcd-servers "$store" --bind-address 127.0.0.1 --secure-port "$port"
    --advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24
    --cert-dir "$scratch/certs" --token-auth-file "$scratch/tokens.csv" --service-account-issuer https://issuer.invalid
    --service-account-key-file "$scratch/accounts.key" --service-account-signing-key-file "$scratch/accounts.key" "$@")
  {
    kubectl config set-cluster test --server "$api_url" --certificate-authority "$api_ca"
    kubectl config set-credentials admin --token "$api_token"
    kubectl config set-context test --cluster test --user admin
    kubectl config use-context test
  } >/dev/null
  resume_api_server
}

# As in a crash. etcd stays up.
kill_api_server() {
  kill -KILL "$api_pid"
  stop "$api_pid" 2>/dev/null || true
}

resume_api_server() {
  start kube-apiserver "${api_command[@]}"
  api_pid=$!
  wait_for 180 "the API server" kubectl get --raw /readyz
}
