//! On Linux, has a release build's linker place the functions that `infertap run` calls side by side.
//!
//! The kernel maps 64 KiB of a program around each page that it touches. Left where they fall, those functions would
//! make nearly all of its code resident. `link/list-functions.sh` writes the list. One that is out of date costs
//! some memory, and breaks nothing.

use std::path::Path;
use std::{env, fs, io};

/// A glob on each line, for a function's symbol.
const FUNCTIONS: &str = include_str!("link/functions.txt");

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=link/functions.txt");
    let variable = |name| env::var(name).unwrap_or_default();
    // GNU ld and LLD read the script. A linker of the user's choice, such as mold, may not.
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    let has_other_linker = flags.contains("-fuse-ld") || flags.contains("--ld-path");
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" || has_other_linker {
        return Ok(());
    }

    let sections = FUNCTIONS.lines().map(|symbol| format!("*(.text.{symbol} .text.unlikely.{symbol})\n"));
    let sections: String = sections.collect();
    let script = Path::new(&variable("OUT_DIR")).join("order.ld");
    fs::write(&script, format!("SECTIONS {{ .text.run : {{\n{sections}}} }} INSERT BEFORE .text;\n"))?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
