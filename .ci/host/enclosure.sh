# shellcheck shell=bash
# What cluster.sh and docker.sh share: a host for containers that needs no registry and cannot disturb the machine.
#
#   SCRIPT TOOLS install                       unpack the programs into TOOLS, unless they are there
#   SCRIPT TOOLS DIR up                        start an empty host, with its state and logs in DIR
#   SCRIPT TOOLS DIR image NAME ROOT [CONFIG]  make the folder ROOT an image; CONFIG is its OCI config, as JSON
#   SCRIPT TOOLS DIR run COMMAND...            run on the host, with its clients set up
#   SCRIPT TOOLS DIR down                      end it all; DIR/log stays
#
# A host has network, mount, PID, IPC, UTS and cgroup namespaces of its own, and no route out. Only DIR is writable
# there. Hosts with different DIRs may run at once, and share TOOLS. Neither may be under /run, /var/lib or /var/log.
# This guards against accidents only: inside, you are root.
#
# A script sources this file, defines install, serve, up and image, and calls main.
set -euo pipefail

self=$(realpath "$0")
# Where pods reach the programs of the host.
node=10.244.0.1

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# wait_for SECONDS WHAT COMMAND...
wait_for() {
  local deadline=$((SECONDS + $1)) output
  until output=$("${@:3}" 2>&1); do
    ((SECONDS < deadline)) || fail "waited $1 s for $2; see $dir/log"$'\n'"$output"
    sleep 0.2
  done
}

use_folders() {
  tools=$(realpath -m "$1") dir=$(realpath -m "$2")
  debian=$tools/debian state=$dir/state
  local libraries
  libraries=$debian/usr/lib/$(uname -m)-linux-gnu
  environment=(
    "PATH=$tools/bin:$debian/usr/bin:$debian/usr/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
    "LD_LIBRARY_PATH=$libraries" "XTABLES_LIBDIR=$libraries/xtables"
    "HOME=$state/home" "TMPDIR=$state/tmp" "KUBECONFIG=$state/kubeconfig" CONTAINERD_NAMESPACE=k8s.io LANG=C.UTF-8
  )
}

# ---- The programs

# With a download cache of its own, since installs that share one can collide.
from_conda() {
  CONDA_PKGS_DIRS=$tools/downloads micromamba create --quiet --yes --root-prefix "$tools/mamba" --prefix "$tools/conda" \
    --channel conda-forge "$@"
}

# Unpacks the named packages, a runtime and iptables. Nothing is installed, so no daemon starts.
from_debian() {
  local package name
  local apt=(apt-get -qq -o "Dir::State::Lists=$tools/debs/lists" -o "Dir::Cache=$tools/debs/cache"
    -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false -o APT::Sandbox::User=root)
  mkdir -p "$tools"/{bin,debs/{lists,cache/archives}/partial}
  "${apt[@]}" update
  (cd "$tools/debs" && "${apt[@]}" download "$@" containerd runc catatonit iptables \
    libip4tc2 libip6tc2 libxtables12 libmnl0 libnetfilter-conntrack3 libnfnetlink0 libnftnl11 libseccomp2)
  for package in "$tools"/debs/*.deb; do dpkg-deb -x "$package" "$debian"; done
  for name in ip{,6}tables{,-save,-restore}; do ln -sf "$debian/usr/sbin/xtables-nft-multi" "$tools/bin/$name"; done
}

# TOOLS/installed holds the recipe, so an install that was cut short, or whose recipe has changed, is done again.
install_once() {
  local recipe
  recipe=$(declare -f install from_conda from_debian)
  mkdir -p "$tools"
  exec 9>"$tools/lock"
  flock 9
  [[ -f $tools/installed && $(<"$tools/installed") == "$recipe" ]] && return
  rm -rf "${tools:?}"/{installed,bin,conda,debian,debs,downloads}
  install
  rm -rf "$tools"/{debs,downloads}
  echo "$recipe" >"$tools/installed"
}

# ---- The enclosure

# A child of the caller's cgroup in each hierarchy, so that any limit on the caller covers the host too.
new_cgroups() {
  local name controllers path
  name=testhost-$(cksum <<<"$dir" | cut -d' ' -f1)
  while IFS=: read -r _ controllers path; do
    controllers=${controllers#name=}
    path=/sys/fs/cgroup/${controllers:-unified}${path%/}
    [[ -d $path ]] || continue
    echo "$path/$name" >>"$state/cgroups"
    mkdir "$path/$name"
    if [[ $controllers == cpuset ]]; then
      cat "$path/cpuset.cpus" >"$path/$name/cpuset.cpus"
      cat "$path/cpuset.mems" >"$path/$name/cpuset.mems"
    fi
    # A cgroup competes for the CPU as one process does. This one stands for a dozen.
    if [[ -e $path/$name/cpu.shares ]]; then echo $((12 * 1024)) >"$path/$name/cpu.shares"; fi
  done </proc/self/cgroup
}

join_cgroups() {
  local group
  while read -r group; do echo "$BASHPID" >"$group/cgroup.procs"; done <"$state/cgroups"
}

# The pid of the enclosure's first process. Its start time guards against a pid that was used again.
first_process() {
  local pid started
  [[ -s $state/pid ]] && read -r pid started <"$state/pid" &&
    [[ $(cut -d' ' -f22 "/proc/$pid/stat" 2>/dev/null) == "$started" ]] && echo "$pid"
}

# Starts `SCRIPT TOOLS DIR boot` in the new namespaces.
enclose() {
  [[ ! -e $state ]] || fail "$state exists; run down, or use another folder"
  mkdir -p "$state"/{home,tmp,lib} "$dir/log"
  new_cgroups
  (
    join_cgroups
    exec env -i "${environment[@]}" setsid unshare --mount --pid --ipc --uts --cgroup --fork "$self" "$tools" "$dir" boot
  ) </dev/null >"$dir/log/boot.log" 2>&1 &
  wait_for 120 "the namespaces" test -e "$state/enclosed"
}

# What `boot` does. It ends as a new process, `SCRIPT TOOLS DIR serve`, inside the network namespace.
seal() {
  local pid stat group hierarchy
  # /proc is still the machine's, so this is the pid as seen from outside.
  read -ra stat </proc/self/stat
  pid=${stat[0]}
  [[ $$ == 1 && $pid != 1 ]] || fail "boot is for up alone"
  echo "$pid ${stat[21]}" >"$state/pid"
  mount --no-mtab -t proc proc /proc
  mount --no-mtab -t tmpfs -o mode=755 tmpfs /run
  mount --bind "$dir" "$dir"
  mount --bind "$state/lib" /var/lib
  mount --bind "$dir/log" /var/log
  mount -t tmpfs tmpfs /dev/shm
  mount -o remount,bind,ro /
  hostname node
  # /run is private by now, so the name is invisible outside and goes with the last process.
  ip netns add node

  mkdir /run/cgroup
  mount -t tmpfs -o mode=755 tmpfs /run/cgroup
  while read -r group; do
    IFS=/ read -r _ _ _ _ hierarchy _ <<<"$group"
    mkdir "/run/cgroup/$hierarchy"
    mount --bind "$group" "/run/cgroup/$hierarchy"
  done <"$state/cgroups"
  umount --recursive /sys
  nsenter --net=/run/netns/node mount -t sysfs sysfs /sys
  mount -o remount,bind,ro /sys
  mount --move /run/cgroup /sys/fs/cgroup

  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  echo "nameserver $node" >/run/resolv.conf
  mount --bind /run/resolv.conf /etc/resolv.conf
  # Every mount was made private by unshare, so this shares them only among the node and its containers.
  mount --make-rshared /
  exec nsenter --net=/run/netns/node catatonit -- "$self" "$tools" "$dir" serve
}

# start NAME COMMAND...
start() { "${@:2}" >"$dir/log/$1.log" 2>&1 & }

run() {
  local pid
  pid=$(first_process) || fail "it is not up"
  (
    join_cgroups
    exec nsenter --target "$pid" --mount --net --pid --ipc --uts --cgroup \
      env -i --chdir="$PWD" "${environment[@]}" "$@"
  )
}

# The kernel ends a PID namespace with its first process, and the other namespaces and their mounts follow.
down() {
  local pid group
  if pid=$(first_process); then
    kill -KILL "$pid"
    wait_for 60 "its processes to end" test ! -e "/proc/$pid/ns/pid"
  fi
  # Without this file, the folder is not one that up made.
  [[ -e $state/cgroups ]] || return 0
  while read -r group; do
    if [[ -d $group ]]; then wait_for 60 "$group to empty" find "$group" -depth -type d -delete; fi
  done <"$state/cgroups"
  rm -rf --one-file-system "$state"
}

# archive NAME ROOT [CONFIG]: prints a one-layer image, as `docker save` would.
archive() {
  local work config=${3:-'{}'} architecture
  architecture=$(dpkg --print-architecture)
  work=$(mktemp -d -p "$state/tmp")
  tar -C "$2" --numeric-owner -cf "$work/layer.tar" .
  printf '{"architecture":"%s","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$architecture" "$config" "$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)" >"$work/config.json"
  printf '[{"Config":"config.json","RepoTags":["%s"],"Layers":["layer.tar"]}]' "$1" >"$work/manifest.json"
  tar -C "$work" -c manifest.json config.json layer.tar
  rm -r "$work"
}

main() {
  if [[ $# == 2 && $2 == install ]]; then
    use_folders "$1" "$1"
    install_once
    return
  fi
  (($# >= 3)) || fail "usage: TOOLS install, or TOOLS DIR up|image|run|down"
  use_folders "$1" "$2"
  [[ -f $tools/installed ]] || fail "run install first"
  case $3 in
    up | image | run | down) "${@:3}" ;;
    boot) seal ;;
    serve)
      [[ $PPID == 1 && -e /run/netns/node ]] || fail "serve is for up alone"
      cd "$state"
      ip link set lo up
      serve
      ;;
    *) fail "no such command: $3" ;;
  esac
}
