//! The files under the state folder.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Far above any record that the limits allow.
pub const MAX_FILE_BYTES: u64 = 256 << 20;
const LOCK: &str = "lock";

/// Which records are out of date, and could be neither rewritten nor removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stale {
    #[default]
    Nothing = 0,
    Totals = 1,
    /// Some of the requests have been delivered, too.
    TotalsAndRequests = 2,
}

/// A flat set of files. Tests put one in memory, which tears and fails on demand.
pub trait Disk: Send {
    fn list(&self) -> io::Result<Vec<String>>;
    fn read(&self, name: &str) -> io::Result<Vec<u8>>;
    /// Overwrites the start of the file. That needs no new block, so it works on a full disk.
    fn write(&mut self, name: &str, bytes: &[u8]) -> io::Result<()>;
    fn rename(&mut self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&mut self, name: &str) -> io::Result<()>;
    /// The mark that the last process left. A disk that never refuses a removal needs none.
    fn stale(&self) -> io::Result<Stale> {
        Ok(Stale::Nothing)
    }
    fn mark(&mut self, _stale: Stale) -> io::Result<()> {
        Ok(())
    }
}

pub struct Folder {
    path: PathBuf,
    /// The kernel releases it however the process ends.
    lock: File,
}

impl Folder {
    /// `None` while another process has it.
    pub fn lock(path: &Path) -> io::Result<Option<Self>> {
        fs::create_dir_all(path)?;
        let lock = for_writing(&path.join(LOCK))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self { path: path.to_owned(), lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Makes and locks the folder again if it, or its lock, has been deleted.
    fn keep_locked(&mut self) -> io::Result<()> {
        let held = self.lock.metadata()?;
        match self.path.join(LOCK).metadata() {
            Ok(found) if (found.dev(), found.ino()) == (held.dev(), held.ino()) => return Ok(()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        *self = Self::lock(&self.path)?.ok_or_else(|| io::Error::other("another infertap has locked it"))?;
        tracing::warn!("state_dir was deleted, so it is made and locked again; the next export fills it");
        Ok(())
    }
}

/// The group may write too: a pod's next container can run as another user of its `fsGroup`.
fn for_writing(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o660).open(path)
}

impl Disk for Folder {
    fn list(&self) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(&self.path)?.collect::<io::Result<Vec<_>>>()?;
        let files = entries.iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        Ok(files.filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        File::open(self.path.join(name))?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn write(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.keep_locked()?;
        for_writing(&self.path.join(name))?.write_all(bytes)
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        self.keep_locked()?;
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.keep_locked()?;
        fs::remove_file(self.path.join(name))
    }

    fn stale(&self) -> io::Result<Stale> {
        Ok(match self.lock.metadata()?.len() {
            0 => Stale::Nothing,
            1 => Stale::Totals,
            _ => Stale::TotalsAndRequests,
        })
    }

    /// The mark is the lock file's length. That file is already open, so a change of permissions does not
    /// stop this, and a length needs no free block.
    fn mark(&mut self, stale: Stale) -> io::Result<()> {
        self.lock.set_len(stale as u64)
    }
}
