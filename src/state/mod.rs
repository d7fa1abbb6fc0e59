//! The state folder: what lets a restarted sidecar carry on. It stores and returns [`record`]s.
//!
//! Whenever the process dies, what is on disk is consistent, because:
//!
//! - An export writes its targets, then its requests, then its exporter's record, and only then
//!   sends. Requests that the exporter's record does not cover were never sent, and are discarded.
//! - A request is removed after the backend has answered, so at worst it is sent twice, unchanged.
//! - A record that cannot be rewritten is removed: a stale one would count things twice. If that fails
//!   too, the folder is marked, and the next start discards what is stale.
//!
//! The one exception is a disk that hangs. Requests are then sent unwritten, so that metrics still flow.

mod backlog;
mod compression;
mod disk;
mod envelope;
mod migrate;
mod name;
mod read;
pub mod record;
mod store;
#[cfg(test)]
mod tests;
mod v1;
mod writer;

use std::io;

#[cfg(test)]
pub use self::disk::Stale;
#[cfg(any(test, feature = "internals"))]
pub use self::{disk::Disk, store::Store, writer::Worker};
use name::{Format, Name};
pub use read::{Stored, StoredExporter};
pub use store::Copies;
pub use writer::{OpenError, Writer, open};

impl store::Store {
    /// Reads what earlier processes left, and moves what is in format 1 to format 2.
    pub fn open(disk: Box<dyn disk::Disk>) -> io::Result<(Self, Stored)> {
        let names: Vec<Name> = disk.list()?.iter().filter_map(|name| Name::parse(name)).collect();
        let mut store = Self::new(disk);
        let mut stored = read::all(&mut store, &names, Format::V2);
        discard_stale(&mut store, &mut stored)?;
        let old = read::all(&mut store, &names, Format::V1);
        migrate::from_v1(&mut store, old, &mut stored);
        Ok((store, stored))
    }
}

/// Removes what the last process marked as out of date.
fn discard_stale(store: &mut store::Store, stored: &mut Stored) -> io::Result<()> {
    store.mark = store.disk.stale()?;
    if store.mark == disk::Stale::Nothing {
        return Ok(());
    }
    tracing::warn!(
        "state_dir could not be written when the last sidecar ended, so totals begin anew from a baseline"
    );
    for key in std::mem::take(&mut stored.targets).into_keys() {
        store.remove_target(key);
    }
    if store.mark == disk::Stale::TotalsAndRequests {
        for (slot, exporter) in &mut stored.exporters {
            for sequence in std::mem::take(&mut exporter.requests).into_keys() {
                store.remove_request(*slot, sequence);
            }
        }
    }
    store.retry_removals();
    Ok(())
}

/// Wraps `content` in a valid envelope, of the format that the file's name implies.
#[cfg(any(test, feature = "internals"))]
pub fn seal(name: &str, generation: u64, content: &[u8]) -> Vec<u8> {
    let format = Name::parse(name).map_or(Format::V2, |name| name.format);
    envelope::seal(format as u16, generation, content)
}
