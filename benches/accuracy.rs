//! `cargo bench --features internals --bench accuracy [-- RECORDING...]`

use std::path::PathBuf;
use std::process::ExitCode;

fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let folders: Vec<_> =
        std::env::args_os().skip(1).filter(|it| it != "--bench").map(PathBuf::from).collect();
    match infertap::internals::accuracy::run(&folders) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
