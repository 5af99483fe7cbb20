# shellcheck shell=bash
# Starts a cluster of real nodes. It must be sourced inside fresh namespaces, with $logs set.

api_address=10.96.0.1
node=node node_address=10.96.1.1 pod_subnet=10.96.2.0/24 port=10250 cgroup_root=/

# Waits up to two minutes for a command to succeed.
eventually() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || {
      echo "error: gave up waiting for: $*; the logs are in ${logs:?}" >&2
      exit 1
    }
    sleep 0.5
  done
}

start() {
  "$@" >"${logs:?}/$node-$1.log" 2>&1 &
}

# Covers whatever a kubelet would write to, so that the host keeps none of it.
isolate() {
  mount --make-rprivate /
  for dir in /run /var/lib /var/log /var/tmp /opt /usr/libexec /sys/fs/cgroup; do
    mount -t tmpfs none "$dir"
  done
  mkdir -p /run/node/{etc,etc-work}
  cd /run/node || exit
  mount -t overlay none -o "lowerdir=/etc,upperdir=$PWD/etc,workdir=$PWD/etc-work" /etc
  while IFS=: read -r _ controllers _; do
    [[ -n $controllers ]] || continue
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup none -o "${controllers/name=/none,name=}" "/sys/fs/cgroup/${controllers#name=}"
  done </proc/self/cgroup
  for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    cat "/proc/sys/$setting" >"${setting##*/}"
    mount --bind "${setting##*/}" "/proc/sys/$setting"
  done
  hostname node
  ip link set lo up
  # With the API server on the kubernetes Service's own address, pods need no kube-proxy.
  ip address add "$api_address/32" dev lo
  ip address add "$node_address/32" dev lo
}

start_control_plane() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,admin,1,system:masters" >tokens.csv
  openssl genrsa -out accounts.key 2048 2>/dev/null
  start etcd --data-dir=etcd --unsafe-no-fsync
  start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=certs \
    --bind-address="$api_address" --advertise-address="$api_address" --secure-port=443 \
    --service-cluster-ip-range="${api_address%.1}.0/24" --endpoint-reconciler-type=none \
    --token-auth-file=tokens.csv --authorization-mode=RBAC --kubelet-preferred-address-types=InternalIP \
    --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
  eventually test -s certs/apiserver.key

  export KUBECONFIG=$PWD/kubeconfig
  {
    kubectl config set-cluster test --server="https://$api_address" --certificate-authority=certs/apiserver.crt
    kubectl config set-credentials test --token="$token"
    kubectl config set-context test --cluster=test --user=test
    kubectl config use-context test
  } >/dev/null
  eventually kubectl get --raw /readyz
  local common=(--kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0)
  start kube-controller-manager "${common[@]}" --controllers='*,-taint-eviction-controller' \
    --root-ca-file=certs/apiserver.crt --service-account-private-key-file=accounts.key
  start kube-scheduler "${common[@]}"
}

# Starts containerd with these image archives, and the kubelet.
start_node() {
  mkdir cni
  cat >cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "$node", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "subnet": "$pod_subnet"}}]}
END
  cat >containerd.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:test"
restrict_oom_score_adj = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$PWD/cni"}
END
  start containerd --config containerd.toml
  eventually ctr version
  for archive in "$@"; do
    ctr --namespace k8s.io images import "$archive" >/dev/null
  done

  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
cgroupRoot: $cgroup_root
port: $port
healthzPort: 0
# The API server has no certificate to show it, and nothing else is on this network.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -n)
makeIPTablesUtilChains: false
resolvConf: ""
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
END
  start_kubelet
}

start_kubelet() {
  start kubelet --config=kubelet.yaml --kubeconfig="$KUBECONFIG" --node-ip="$node_address"
  kubelet=$!
  eventually kubectl wait "node/$node" --for=condition=Ready --timeout=0
}

# The same for another node. It must run in mount and UTS namespaces of its own.
start_second_node() {
  node=second node_address=10.96.1.2 pod_subnet=10.96.3.0/24 port=10251 cgroup_root=/second
  hostname "$node"
  ip address add "$node_address/32" dev lo
  for dir in /var/lib /var/log /run/containerd; do
    mount -t tmpfs none "$dir"
  done
  for hierarchy in /sys/fs/cgroup/*; do
    mkdir "$hierarchy/$node"
    for file in cpuset.cpus cpuset.mems; do
      [[ ! -f $hierarchy/$file ]] || cat "$hierarchy/$file" >"$hierarchy/$node/$file"
    done
  done
  mkdir "$node"
  cd "$node" || exit
  start_node "$@"
}

restart_kubelet() {
  kill "$kubelet"
  wait "$kubelet" || true
  start_kubelet
}
