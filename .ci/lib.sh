# shellcheck shell=bash
# Shared by .ci/run and .ci/checks/*.sh. A check reads:
#
#   source "$(dirname "$0")/../lib.sh"
#   need_conda helm=kubernetes-helm
#   end_of_installs
#   check "the chart lints" helm lint helm/infertap
#
# It runs in the repository's root. Programs already on PATH are used as they are. Others are installed into
# $INFERTAP_CI_TOOLS (default target/tools), except by need_apt, which installs system-wide and needs root.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
tools=$(realpath -m "${INFERTAP_CI_TOOLS:-$target/tools}")
mkdir -p "$tools/bin"
export PATH="$PATH:$tools/bin" PYTHONDONTWRITEBYTECODE=1
# infertap would take these for misspelt settings.
export -n INFERTAP_BIN INFERTAP_STATIC_BIN INFERTAP_CI_TOOLS INFERTAP_SHARED

scratch=$(mktemp -d)
started=()
# Functions to call first when the check ends, each with its exit status.
at_exit=()

clean_up() {
  local status=$? action index log
  for action in "${at_exit[@]}"; do "$action" "$status" || true; done
  for ((index = ${#started[@]} - 1; index >= 0; index--)); do
    stop "${started[index]}" || true
  done
  if ((status != 0 && status != SKIPPED)); then
    for log in "$scratch"/*.log; do
      if [[ -s $log ]]; then tail -v -n 10 "$log" >&2; fi
    done
  fi
  rm -rf "$scratch"
}
trap clean_up EXIT

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# The exit status by which a check tells .ci/run that it neither passed nor failed.
readonly SKIPPED=77

# skip WHY: this machine cannot host the check.
skip() {
  echo "SKIPPED: $*"
  exit "$SKIPPED"
}

have() { command -v "$1" >/dev/null; }

# check WHAT COMMAND...: the command must succeed. Its output is shown only if it does not.
# Bash ignores `set -e` inside a function that is passed here, so join its steps with &&.
check() {
  local output
  output=$("${@:2}" 2>&1) || fail "$1"$'\n'"$output"
  echo "ok: $1"
}

# refuses WHAT PATTERN COMMAND...: the command must fail, for the reason that the extended regex gives.
refuses() {
  local output
  if output=$("${@:3}" 2>&1); then fail "$1: it was accepted"; fi
  grep -Eq -- "$2" <<<"$output" || fail "$1: no '$2' in"$'\n'"$output"
  echo "ok: $1"
}

# start NAME COMMAND...: run it until the check ends, logging to $scratch/NAME.log. Its pid is in $!.
start() {
  "${@:2}" >"$scratch/$1.log" 2>&1 &
  started+=("$!")
}

# stop PID: end a process from `start`, by force after 10 s, and return its exit status.
stop() {
  local index
  for index in "${!started[@]}"; do
    if [[ ${started[index]} == "$1" ]]; then started[index]=; fi
  done
  [[ -n $1 ]] || return 0
  if kill "$1" 2>/dev/null; then
    timeout 10 tail -s 0.1 --pid="$1" -f /dev/null || kill -KILL "$1" 2>/dev/null
  fi
  wait "$1"
}

# wait_for SECONDS WHAT COMMAND...
wait_for() {
  local deadline=$((SECONDS + $1))
  until "${@:3}" >"$scratch/waiting" 2>&1; do
    ((SECONDS < deadline)) || fail "waited $1 s for $2"$'\n'"$(<"$scratch/waiting")"
    sleep 0.2
  done
}

free_port() {
  python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# Sets $infertap to $INFERTAP_BIN if that is set, or else to an up-to-date debug build.
need_infertap() {
  if [[ -z ${INFERTAP_BIN:-} ]]; then cargo build --quiet --locked --bin infertap; fi
  # shellcheck disable=SC2034 # read by the caller
  infertap=${INFERTAP_BIN:-$target/debug/infertap}
}

# .ci/run first runs each check up to this call, so that its downloads overlap with the build.
end_of_installs() {
  if [[ -n ${INFERTAP_CI_INSTALL_ONLY:-} ]]; then exit 0; fi
}

# install_missing INSTALLER PROGRAM[=PACKAGE]...: calls INSTALLER PROGRAM PACKAGE for each that is not on PATH.
install_missing() {
  local want
  for want in "${@:2}"; do
    have "${want%%=*}" && continue
    (
      flock 9
      have "${want%%=*}" || "$1" "${want%%=*}" "${want#*=}" >&2
    ) 9>"$tools/$1.lock"
  done
}

# Each takes PROGRAM[=PACKAGE]...
need_apt() { install_missing from_apt "$@"; }
need_conda() { install_missing from_conda "$@"; }
need_trixie() { install_missing from_trixie "$@"; }

from_apt() {
  [[ -e $scratch/apt-updated ]] || apt-get -qq update
  touch "$scratch/apt-updated"
  DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "$2" >/dev/null
}

from_conda() {
  have micromamba || fail "$1 is not on PATH. Install it, or micromamba, which fetches it from conda-forge."
  local prefix=$tools/conda/${2%%[=<>]*}
  [[ -x $prefix/bin/$1 ]] || micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$2"
  ln -sf "$prefix/bin/$1" "$tools/bin/$1"
}

# Unpacks a package of Debian 13, from the system's mirror, without touching the system's own lists or packages.
from_trixie() {
  local state=$tools/trixie mirror
  mkdir -p "$state"/{lists,cache/archives}/partial
  # shellcheck disable=SC2016 # apt's placeholder
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -v security | sed -n 1p)
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$state/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$state/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$state/cache"
    -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false -o APT::Sandbox::User=root)
  "${apt[@]}" update
  (cd "$scratch" && "${apt[@]}" download "$2")
  dpkg-deb -x "$scratch/$2"_*.deb "$state/root"
  ln -sf "$state/root/usr/bin/$1" "$tools/bin/$1"
}

# need_venv NAME PIP_ARGUMENT...: a Python environment at $tools/venv/NAME, made again when the arguments change.
need_venv() {
  local folder=$tools/venv/$1
  (
    flock 9
    [[ -f $folder/wanted && $(<"$folder/wanted") == "${*:2}" ]] && exit
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet "${@:2}" >&2
    echo "${*:2}" >"$folder/wanted"
  ) 9>"$tools/venv-$1.lock"
}
