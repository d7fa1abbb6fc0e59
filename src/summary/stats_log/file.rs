//! A JSON Lines file that is rotated by size, and whose failures stop nothing.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use serde::Serialize;

use crate::model::text::Printable;

pub struct RotatingFile {
    path: PathBuf,
    max_bytes: u64,
    keep: usize,
    open: Option<File>,
    has_warned: bool,
    dropped: u64,
}

impl RotatingFile {
    pub fn new(path: &Path, max_bytes: usize, keep: usize) -> Self {
        let max_bytes = max_bytes as u64;
        Self { path: path.to_owned(), max_bytes, keep, open: None, has_warned: false, dropped: 0 }
    }

    pub fn append(&mut self, record: &impl Serialize) {
        if let Err(error) = self.write(record) {
            self.dropped += 1;
            if !std::mem::replace(&mut self.has_warned, true) {
                tracing::warn!(
                    "stats_log.file: cannot write {} ({error}), so lines are dropped; make room or choose another path",
                    Printable(&self.path.to_string_lossy())
                );
            }
        }
    }

    /// The next line opens the path afresh, in case the file was moved or deleted.
    pub fn close(&mut self) {
        // The reader of a pipe would take its closing for the end.
        self.open.take_if(|file| file.metadata().is_ok_and(|about| about.is_file()));
    }

    pub fn take_dropped(&mut self) -> u64 {
        std::mem::take(&mut self.dropped)
    }

    fn write(&mut self, record: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        let mut file = self.open.take().map_or_else(|| self.open_path(), Ok)?;
        let about = file.metadata()?;
        let mut length = about.len();
        if about.is_file() && length > 0 && length.saturating_add(line.len() as u64) > self.max_bytes {
            self.rotate()?;
            (file, length) = (self.open_path()?, 0);
        }
        let file = self.open.insert(file);
        // Half a line would spoil the next one too. A pipe cannot be cut, and need not be.
        file.write_all(&line).inspect_err(|_| _ = file.set_len(length))
    }

    fn open_path(&self) -> io::Result<File> {
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        // A pipe that nobody reads must not hold up the scrapes.
        let flags = OFlags::NONBLOCK.bits().cast_signed();
        OpenOptions::new().append(true).create(true).custom_flags(flags).open(&self.path)
    }

    /// `FILE` becomes `FILE.1`, which becomes `FILE.2`, and so on up to `keep`.
    fn rotate(&self) -> io::Result<()> {
        let path = self.path.canonicalize()?;
        if self.keep == 0 {
            return fs::remove_file(path);
        }
        let numbered = |number: usize| {
            let mut name = path.clone().into_os_string();
            if number > 0 {
                name.push(format!(".{number}"));
            }
            PathBuf::from(name)
        };
        let free = (1..self.keep).find(|number| !numbered(*number).exists()).unwrap_or(self.keep);
        (0..free).rev().try_for_each(|number| fs::rename(numbered(number), numbered(number + 1)))
    }
}
