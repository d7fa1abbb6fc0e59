#!/bin/bash
# The linker script of a release build, which CI has no time to make. It links a small program in its place.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

rustc --edition 2024 build.rs -o "$scratch/build"
# link_argument VARIABLE=VALUE...: what build.rs passes to the linker of a release build for Linux, but for these.
link_argument() {
  env OUT_DIR="$scratch" PROFILE=release CARGO_CFG_TARGET_OS=linux "$@" "$scratch/build" |
    sed -n 's/^cargo::rustc-link-arg-bins=//p'
}

check "a debug build gets no script" test -z "$(link_argument PROFILE=debug)"
check "nor does macOS" test -z "$(link_argument CARGO_CFG_TARGET_OS=macos)"
check "nor does mold" test -z "$(link_argument CARGO_ENCODED_RUSTFLAGS=-Clink-arg=-fuse-ld=mold)"

# moves_functions RUSTC_FLAG...: the program runs, and the standard library's start-up code is among the listed functions.
moves_functions() {
  echo 'fn main() { println!("linked") }' | rustc - -o "$scratch/program" -C "link-arg=$(link_argument)" "$@" &&
    [[ $("$scratch/program") == linked && $(objdump -t "$scratch/program") == *.text.run* ]]
}
check "the default linker reads it" moves_functions
check "so does GNU ld, in a static build as the image has" moves_functions -C link-arg=-fuse-ld=bfd -C target-feature=+crt-static
