//! `cargo bench --features internals --bench accuracy [-- FOLDER...]`
//!
//! A folder is a recording, or holds GPU runs.

use std::path::PathBuf;
use std::process::ExitCode;

fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let folders: Vec<_> =
        std::env::args_os().skip(1).filter(|argument| argument != "--bench").map(PathBuf::from).collect();
    match infertap::internals::accuracy::run(&folders) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
