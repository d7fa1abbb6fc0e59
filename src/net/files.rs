//! Reads the small files that credentials and certificates are in.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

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
