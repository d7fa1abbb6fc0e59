# shellcheck shell=bash disable=SC2154 # $tools, $scratch and $infertap are from .ci/lib.sh
# For a check that starts a host for containers, fills it with images and runs scripts on it.

# The script must succeed in namespaces that end with it.
skip_unless() {
  local output
  output=$(unshare --mount --net --pid --ipc --uts --cgroup --fork sh -ec "$2" "$scratch" 2>&1) || skip "$1: $output"
}

# Each probe asks the machine for one thing and runs nothing of ours, so a fault of ours is never taken for a skip.
# shellcheck disable=SC2016 # the inner shell expands these
skip_unless_hostable() {
  [[ -d /sys/fs/cgroup/memory ]] || skip "the host needs cgroup v1"
  [[ -w /sys/fs/cgroup/memory ]] || skip "the host needs to make cgroups"
  skip_unless "the host needs namespaces" 'mount -t proc proc /proc && mount -t sysfs sysfs /sys'
  skip_unless "the host needs bridges and veth pairs" 'ip link add name br0 type bridge && ip link add type veth'
  skip_unless "the host needs overlay mounts under $scratch" 'mkdir -p "$0/probe" && cd "$0/probe" && mkdir -p l u w m &&
    mount -t overlay -o lowerdir=l,upperdir=u,workdir=w overlay m'
}

# need_host cluster|docker: installs that host's programs, or skips the check on a machine that cannot run it.
need_host() {
  ((EUID == 0)) || skip "the host needs root"
  grep -qx VERSION_CODENAME=bookworm /etc/os-release || skip "the host is made of Debian 12's packages"
  need_apt ip=iproute2 jq curl openssl strip=binutils /usr/bin/python3=python3
  skip_unless_hostable
  host_command=(".ci/host/$1.sh" "$tools/$1")
  "${host_command[@]}" install >&2
  # shellcheck source=.ci/checks/otlp/python.sh
  source .ci/checks/otlp/python.sh
}

host() { "${host_command[@]}" "$scratch/host" "$@"; }

# Starts the host, until the check ends.
start_host() {
  at_exit+=(stop_host)
  host up || fail "the host did not start"$'\n'"$(tail -n 15 "$scratch"/host/log/*.log)"
}

stop_host() { host down; }

# on_host SCRIPT ARGUMENT...: the script sources .ci/lib.sh and inside.sh.
on_host() { host run env "INFERTAP_CI_TOOLS=$tools" "INFERTAP_BIN=$(realpath "$infertap")" "OTLP_PYTHON=$python" bash "$@"; }

# add_libraries ROOT PROGRAM...: copies what the programs load. A static one loads nothing.
add_libraries() {
  { ldd "${@:2}" 2>/dev/null || true; } | sed -nE 's|^\s(.* => )?(/\S+) \(0x.*|\2|p' | sort -u |
    xargs -r cp --parents --dereference -t "$1"
}

# add_infertap_image NAME: $infertap, laid out and set up as by the Dockerfile, whose own stage image.sh checks.
add_infertap_image() {
  local root=$scratch/images/infertap
  install -D -s "$infertap" "$root/usr/local/bin/infertap"
  install -D -m 644 {,"$root"}/etc/ssl/certs/ca-certificates.crt
  install -d -o 65532 -g 65532 "$root/var/lib/infertap"
  add_libraries "$root" "$infertap"
  host image "$1" "$root" '{"Env": ["PATH=/usr/local/bin"], "User": "65532:65532", "Entrypoint": ["infertap"],
    "Cmd": ["run"], "Healthcheck": {"Test": ["CMD", "infertap", "health"]}}'
}

# add_mock_image NAME: mock_server.py, with python3, sh and sleep. Under another PATH it stands for an image without them.
add_mock_image() {
  local root=$scratch/images/mock
  mkdir -p "$root"/{bin,usr/bin,usr/lib}
  install -d -m 1777 "$root/tmp"
  cp --dereference /usr/bin/{python3,sleep} "$root/usr/bin"
  cp --dereference /bin/sh "$root/bin"
  tar -C /usr/lib -c --exclude={test,'config-*',idlelib,lib2to3,distutils,ensurepip,pydoc_data} python3.11 | tar -C "$root/usr/lib" -x
  add_libraries "$root" /usr/bin/{python3,sleep} /bin/sh /usr/lib/python3.11/lib-dynload/*.so
  # A hook may run a copy of $infertap here. The real image's is static.
  add_libraries "$root" "$infertap"
  cp .ci/host/mock_server.py "$root"
  host image "$1" "$root" '{"Env": ["PATH=/usr/bin:/bin"], "User": "1000:1000",
    "Entrypoint": ["/usr/bin/python3", "/mock_server.py"]}'
}
