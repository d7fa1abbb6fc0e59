//! The lines of an `index.jsonl`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::problem::Problem;
use crate::model::Nanos;
use crate::model::time::MILLISECOND;

pub const NAME: &str = "index.jsonl";
const MAX_LINE_BYTES: u64 = 64 << 10;
/// The year 2255, well within what `Nanos` holds.
const MAX_UNIX_MS: f64 = 9e12;

pub struct Entry {
    pub time: Nanos,
    /// `None` for a scrape that failed.
    pub file: Option<PathBuf>,
    pub content_type: String,
}

#[derive(Deserialize)]
struct Line {
    unix_ms: f64,
    file: Option<PathBuf>,
    content_type: Option<String>,
    error: Option<IgnoredAny>,
}

/// Continues a sentence that begins with the line's number.
#[derive(Debug, thiserror::Error)]
enum LineError {
    #[error("is cut short or not an entry ({0})")]
    Syntax(String),
    #[error("has a `unix_ms` that is not milliseconds since 1970")]
    Time,
    #[error("has neither `file` nor `error`")]
    Incomplete,
    #[error("names {}, which cannot be read ({cause})", file.display())]
    Unreadable { file: PathBuf, cause: io::Error },
}

pub struct Index {
    /// What the lines' paths are relative to.
    folder: PathBuf,
    recording: PathBuf,
    /// `None` once it cannot be read.
    reader: Option<BufReader<File>>,
    line_number: u64,
}

impl Index {
    pub fn open(folder: &Path, recording: &Path) -> Result<Self, Problem> {
        let path = folder.join(NAME);
        let file = within(recording, &path).and_then(File::open);
        let reader = Some(BufReader::new(file.map_err(|error| Problem::unreadable(&path, &error))?));
        Ok(Self { folder: folder.to_owned(), recording: recording.to_owned(), reader, line_number: 0 })
    }

    fn entry(&self, text: &[u8]) -> Result<Entry, LineError> {
        let line: Line = serde_json::from_slice(text).map_err(|error| {
            let cause = error.to_string();
            LineError::Syntax(cause.split(" at line ").next().unwrap_or_default().to_owned())
        })?;
        if !(0.0..MAX_UNIX_MS).contains(&line.unix_ms) {
            return Err(LineError::Time);
        }
        let file = match (line.file, line.error) {
            (None, None) => return Err(LineError::Incomplete),
            (None, Some(_)) => None,
            (Some(file), _) => Some(
                within(&self.recording, &self.folder.join(&file))
                    .map_err(|cause| LineError::Unreadable { file, cause })?,
            ),
        };
        let time = line.unix_ms as Nanos * MILLISECOND;
        Ok(Entry { time, file, content_type: line.content_type.unwrap_or_default() })
    }
}

impl Iterator for Index {
    type Item = Result<Entry, Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut line = Vec::new();
        while without_bom(&line).trim_ascii().is_empty() {
            self.line_number += 1;
            match read_line(self.reader.as_mut()?, &mut line) {
                Ok(0) => return None,
                Ok(_) => {}
                Err(error) => {
                    self.reader = None;
                    return Some(Err(Problem::unreadable(&self.folder.join(NAME), &error)));
                }
            }
        }
        Some(self.entry(without_bom(&line)).map_err(|what| {
            let what = format!("line {} {what}; fix or remove the line", self.line_number);
            Problem::at(&self.folder.join(NAME), what)
        }))
    }
}

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Keeps only the start of a line that is too long.
fn read_line(reader: &mut BufReader<File>, line: &mut Vec<u8>) -> io::Result<usize> {
    line.clear();
    let length = reader.take(MAX_LINE_BYTES).read_until(b'\n', line)?;
    if !line.ends_with(b"\n") {
        reader.skip_until(b'\n')?;
    }
    Ok(length)
}

/// Recordings are passed around, so one may name only its own regular files, links followed.
pub fn within(recording: &Path, path: &Path) -> io::Result<PathBuf> {
    let real = path.canonicalize()?;
    if !real.starts_with(recording.canonicalize()?) {
        Err(io::Error::other("it lies outside the recording"))
    } else if !real.is_file() {
        Err(io::Error::other("it is not a regular file"))
    } else {
        Ok(path.to_owned())
    }
}
