//! A JSON Lines file that is rotated by size. A thread of its own writes it, so that neither a failure
//! nor a slow disk stops anything.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, mpsc};

use rustix::fs::OFlags;
use serde::Serialize;
use tokio::sync::oneshot;

use crate::model::text::Printable;

/// A line is dropped while this much waits for the disk.
const MAX_WAITING_BYTES: usize = 4 << 20;

/// Queues lines for the thread, which ends once this is dropped and they are written.
pub struct LogFile {
    commands: mpsc::Sender<Command>,
    shared: Arc<Shared>,
}

enum Command {
    Append(Vec<u8>),
    Reopen,
    Confirm(oneshot::Sender<()>),
}

#[derive(Default)]
struct Shared {
    path: PathBuf,
    waiting_bytes: AtomicUsize,
    /// A `Reopen` is in the channel. One is enough, so they cannot pile up.
    reopen_is_waiting: AtomicBool,
    dropped: AtomicU64,
    has_warned: AtomicBool,
}

impl Shared {
    fn drop_line(&self, error: &io::Error) {
        self.dropped.fetch_add(1, Relaxed);
        if !self.has_warned.swap(true, Relaxed) {
            tracing::warn!(
                "stats_log.file: cannot write {} ({error}), so lines are dropped; make room or choose another path",
                Printable(&self.path.to_string_lossy())
            );
        }
    }
}

impl LogFile {
    pub fn new(path: &Path, max_bytes: usize, keep: usize) -> Self {
        let file = RotatingFile { path: path.to_owned(), max_bytes: max_bytes as u64, keep, open: None };
        let (log, write_all) = Self::unstarted(file);
        // Without its thread, every line is dropped and counted.
        std::thread::Builder::new().name("stats log".into()).spawn(write_all).ok();
        log
    }

    /// Also returns the thread's work.
    fn unstarted(mut file: RotatingFile) -> (Self, impl FnOnce() + Send) {
        let (commands, received) = mpsc::channel();
        let shared = Arc::new(Shared { path: file.path.clone(), ..Shared::default() });
        let log = Self { commands, shared: shared.clone() };
        let write_all = move || {
            for command in received {
                match command {
                    Command::Append(line) => {
                        if let Err(error) = file.write(&line) {
                            shared.drop_line(&error);
                        }
                        shared.waiting_bytes.fetch_sub(line.len(), Relaxed);
                    }
                    Command::Reopen => {
                        shared.reopen_is_waiting.store(false, Relaxed);
                        file.close();
                    }
                    Command::Confirm(reply) => {
                        reply.send(()).ok();
                    }
                }
            }
        };
        (log, write_all)
    }

    pub fn append(&mut self, record: &impl Serialize) {
        if let Err(error) = self.queue(record) {
            self.shared.drop_line(&error);
        }
    }

    fn queue(&self, record: &impl Serialize) -> io::Result<()> {
        if self.shared.waiting_bytes.load(Relaxed) >= MAX_WAITING_BYTES {
            return Err(io::Error::other("the disk is too slow"));
        }
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        line.shrink_to_fit();
        self.shared.waiting_bytes.fetch_add(line.len(), Relaxed);
        self.commands.send(Command::Append(line)).map_err(|_| io::Error::other("no thread can be started"))
    }

    /// The next line opens the path afresh, in case the file was moved or deleted.
    pub fn close(&mut self) {
        if !self.shared.reopen_is_waiting.swap(true, Relaxed) {
            self.commands.send(Command::Reopen).ok();
        }
    }

    /// Resolves once every line so far is written or dropped.
    pub fn written(&self) -> oneshot::Receiver<()> {
        let (reply, confirmed) = oneshot::channel();
        self.commands.send(Command::Confirm(reply)).ok();
        confirmed
    }

    pub fn take_dropped(&mut self) -> u64 {
        self.shared.dropped.swap(0, Relaxed)
    }
}

struct RotatingFile {
    path: PathBuf,
    max_bytes: u64,
    keep: usize,
    open: Option<File>,
}

impl RotatingFile {
    fn close(&mut self) {
        // The reader of a pipe would take its closing for the end.
        self.open.take_if(|file| file.metadata().is_ok_and(|metadata| metadata.is_file()));
    }

    fn write(&mut self, line: &[u8]) -> io::Result<()> {
        let mut file = match self.open.take() {
            Some(file) => file,
            None => self.open_path()?,
        };
        let metadata = file.metadata()?;
        let mut length = metadata.len();
        if metadata.is_file() && length > 0 && length.saturating_add(line.len() as u64) > self.max_bytes {
            self.rotate()?;
            file = self.open_path()?;
            length = 0;
        }
        let file = self.open.insert(file);
        let written = file.write_all(line);
        if written.is_err() {
            // Half a line would spoil the next one too. A pipe cannot be cut, and need not be.
            file.set_len(length).ok();
        }
        written
    }

    fn open_path(&self) -> io::Result<File> {
        if let Some(folder) = self.path.parent() {
            fs::create_dir_all(folder)?;
        }
        // A pipe that nobody reads must not hold up the shutdown, which waits for these lines.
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
        let first_free = (1..self.keep).find(|number| !numbered(*number).exists()).unwrap_or(self.keep);
        for number in (0..first_free).rev() {
            fs::rename(numbered(number), numbered(number + 1))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn while_nothing_is_written_lines_wait_up_to_the_cap_and_then_go_in_order() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("stats");
        let file = RotatingFile { path: path.clone(), max_bytes: u64::MAX, keep: 0, open: None };
        let (mut log, write_all) = LogFile::unstarted(file);
        // With its quotes and its line break, each line is a 64th of the cap.
        let width = MAX_WAITING_BYTES / 64 - 3;
        for number in 0..100 {
            log.append(&format!("{}{number:03}", " ".repeat(width - 3)));
        }
        assert_eq!(log.take_dropped(), 36);
        drop(log);
        write_all();
        let text = fs::read_to_string(path).unwrap();
        assert!(text.lines().map(|line| line.trim_matches(['"', ' ']).parse::<u32>().unwrap()).eq(0..64));
    }
}
