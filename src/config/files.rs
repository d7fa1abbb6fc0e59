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
    let text = String::from_utf8(read(path)?).map_err(|_| io::Error::other("it is not saved as UTF-8"))?;
    match text.trim_start_matches('\u{feff}').trim() {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_read_as_typed_or_refused_but_never_garbled() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |bytes: &[u8]| {
            fs::write(&file, bytes).unwrap();
            read_text(file.path()).map_err(|error| error.to_string())
        };
        assert_eq!(read(b"\xef\xbb\xbfab\r\n").unwrap(), "ab");
        assert_eq!(read(b"\xff\xfea\0b\0").unwrap_err(), "it is not saved as UTF-8");
    }
}
