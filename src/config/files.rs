//! Reads the small files that credentials and certificates are in.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use crate::model::text::Printable;

/// Enough for the largest bundle of certificates.
const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a named pipe would block the thread that scrapes.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("not a regular file of at most 1 MiB"));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Without a byte order mark, or space at either end.
pub fn read_text(path: &Path) -> io::Result<String> {
    match String::from_utf8_lossy(&read(path)?).trim_start_matches('\u{feff}').trim() {
        "" => Err(io::Error::other("it is empty")),
        text => Ok(text.to_owned()),
    }
}

/// A secret file's path for a message, unless it may be the secret itself, pasted in its place.
pub fn shown(path: &Path) -> String {
    let text = path.to_string_lossy();
    if looks_like_path(&text) || path.exists() { Printable(&text).to_string() } else { "the file".to_owned() }
}

pub(super) fn looks_like_path(text: &str) -> bool {
    text.starts_with(['/', '.']) && !text.contains('\n')
}
