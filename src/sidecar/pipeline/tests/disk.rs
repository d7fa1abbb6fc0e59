use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::state::{Disk, Stale};

#[derive(Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<Contents>>);

impl MemoryDisk {
    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap()
    }
}

#[derive(Default)]
pub struct Contents {
    pub files: BTreeMap<String, Vec<u8>>,
    /// The process dies in the change after this many, with this share of a write done.
    pub kill_after: Option<(u32, f64)>,
    pub has_died: bool,
    pub is_full: bool,
    pub is_read_only: bool,
    pub unreadable: Vec<String>,
    pub bytes_written: usize,
    mark: Stale,
}

impl Contents {
    /// How much of the next change happens before the process dies.
    fn share_of_next_change(&mut self) -> f64 {
        match &mut self.kill_after {
            _ if self.has_died => return 0.0,
            Some((0, share)) => {
                self.has_died = true;
                return *share;
            }
            Some((left, _)) => *left -= 1,
            None => {}
        }
        1.0
    }
}

impl Disk for MemoryDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.contents().files.keys().cloned().collect())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let disk = self.contents();
        if disk.unreadable.iter().any(|unreadable| unreadable == name) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(disk.files[name].clone())
    }

    fn write(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut disk = self.contents();
        if disk.is_read_only {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        disk.bytes_written += bytes.len();
        let share = if disk.is_full { 0.5 } else { disk.share_of_next_change() };
        if share > 0.0 {
            let written = &bytes[..(bytes.len() as f64 * share) as usize];
            let file = disk.files.entry(name.into()).or_default();
            file.splice(..written.len().min(file.len()), written.iter().copied());
        }
        if disk.is_full { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        let mut disk = self.contents();
        if disk.share_of_next_change() > 0.5 {
            let file = disk.files.remove(from).ok_or(io::ErrorKind::NotFound)?;
            disk.files.insert(to.into(), file);
        }
        Ok(())
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        let mut disk = self.contents();
        if disk.is_read_only && disk.files.contains_key(name) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        if disk.share_of_next_change() > 0.5 {
            disk.files.remove(name).ok_or(io::ErrorKind::NotFound)?;
        }
        Ok(())
    }

    fn stale(&self) -> io::Result<Stale> {
        Ok(self.contents().mark)
    }

    fn mark(&mut self, stale: Stale) -> io::Result<()> {
        let mut disk = self.contents();
        if disk.share_of_next_change() > 0.5 {
            disk.mark = stale;
        }
        Ok(())
    }
}
