#!/bin/bash
# What `cargo install` needs from the repository and from the crate, short of compiling them again.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

# With `--git`, Cargo looks in every folder that is not hidden, and refuses to choose between packages.
check "the repository shows one package" test "$(git ls-files '*Cargo.toml' | grep -Ev '(^|/)\.')" = Cargo.toml

cargo package --locked --list --allow-dirty | sort >"$scratch/packaged"
check "the crate has every source and schema" test -z "$(git ls-files build.rs link/functions.txt src config | sort | comm -23 - "$scratch/packaged")"
