//! `--output`, for the commands that write a report.

use std::path::Path;

use super::support::{Failure, print, shown};

/// Finds a mistyped path before a long watch rather than after it.
pub fn check(path: Option<&Path>) -> Result<(), Failure> {
    let Some(path) = path else { return Ok(()) };
    let has_folder = path.parent().is_some_and(|folder| folder.as_os_str().is_empty() || folder.is_dir());
    if has_folder && !path.is_dir() {
        return Ok(());
    }
    Err(Failure::usage(format!("cannot write {}; give --output a file in a folder that exists", shown(path))))
}

/// Prints the text if there is no file, or if that cannot be written. The latter is added to `failures`.
pub fn write(path: Option<&Path>, text: &str, failures: &mut Vec<String>) -> Result<(), Failure> {
    if let Some(path) = path {
        let Err(error) = std::fs::write(path, format!("{text}\n")) else { return Ok(()) };
        failures.push(format!("cannot write {} ({error}), so the report is on standard output", shown(path)));
    }
    print(text)
}
