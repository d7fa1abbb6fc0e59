//! The state folder. Whenever the process dies, what is on disk is consistent, because:
//!
//! - An export writes its targets, then its requests, then its exporter's account, and only then
//!   sends. Requests that the account does not cover were never sent, and are discarded.
//! - A request is removed after the backend has answered, so at worst it is sent twice, unchanged.
//! - A checkpoint that cannot be written is removed: a stale one would count things twice.

mod disk;
mod name;
mod read;
mod record;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;

pub use disk::{Disk, Folder};
use name::{Checkpoint, Name};
pub use read::{Stored, StoredExporter, StoredTarget};
#[cfg(feature = "internals")]
pub use record::seal;
use serde::{Deserialize, Serialize};

use crate::export::{Account, Batch};
use crate::model::{Attributes, Nanos};

/// Stands before the engine's own bytes in a target's checkpoint.
#[derive(Debug, Serialize, Deserialize)]
pub struct TargetHeader {
    pub label: String,
    pub resource: Attributes,
    pub time: Nanos,
}

/// Stands before a request's bytes.
#[derive(Serialize, Deserialize)]
struct BatchHeader {
    time: Nanos,
    items: u64,
}

pub struct Store {
    disk: Box<dyn Disk>,
    generations: BTreeMap<Checkpoint, u64>,
    /// Why a write failed, until a whole export is written again.
    trouble: Option<String>,
    failed_lately: bool,
    pub failed_writes: u64,
    pub damaged_records: u64,
}

impl Store {
    pub fn trouble(&self) -> Option<&str> {
        self.trouble.as_deref()
    }

    /// With `both`, either copy may later be damaged at no cost.
    pub fn save_target(&mut self, key: u64, header: &TargetHeader, engine: &[u8], both: bool) {
        self.save(Checkpoint::Target(key), header, engine, both);
    }

    pub fn save_account(&mut self, slot: u64, account: &Account) {
        self.save(Checkpoint::Exporter(slot), account, &[], true);
    }

    pub fn save_batch(&mut self, slot: u64, batch: &Batch) {
        let name = Name::Batch { slot, sequence: batch.sequence };
        let header = BatchHeader { time: batch.time, items: batch.items };
        let written =
            encode(&header).and_then(|header| self.write(name, 0, &[&header, batch.payload.stored()]));
        if let Err(error) = written {
            self.report(&error);
            self.remove(name);
        }
    }

    pub fn remove_target(&mut self, key: u64) {
        self.remove_copies(Checkpoint::Target(key));
    }

    pub fn remove_account(&mut self, slot: u64) {
        self.remove_copies(Checkpoint::Exporter(slot));
    }

    pub fn remove_batch(&mut self, slot: u64, sequence: u64) {
        self.remove(Name::Batch { slot, sequence });
    }

    /// Called after each export, to notice that writing works again.
    pub fn end_round(&mut self) {
        if !std::mem::take(&mut self.failed_lately) && self.trouble.take().is_some() {
            tracing::info!("state_dir can be written again");
        }
    }

    fn save(&mut self, checkpoint: Checkpoint, header: &impl Serialize, rest: &[u8], both: bool) {
        let written = encode(header).and_then(|header| {
            (0..=u8::from(both)).try_for_each(|_| {
                let generation = self.generations.entry(checkpoint).or_default();
                *generation = generation.wrapping_add(1);
                let generation = *generation;
                self.write(Name::Copy(checkpoint, generation % 2), generation, &[&header, rest])
            })
        });
        if let Err(error) = written {
            self.report(&error);
            self.remove_copies(checkpoint);
        }
    }

    fn write(&mut self, name: Name, generation: u64, parts: &[&[u8]]) -> io::Result<()> {
        self.disk.write(&name.to_string(), &record::seal(generation, parts))
    }

    /// The older goes first, so that it is never the only one left.
    fn remove_copies(&mut self, checkpoint: Checkpoint) {
        let newer = self.generations.get(&checkpoint).map_or(0, |generation| generation % 2);
        let removed = [1 - newer, newer].map(|copy| self.remove(Name::Copy(checkpoint, copy)));
        // A copy that stays must not outrank the next one written.
        if removed == [true; 2] {
            self.generations.remove(&checkpoint);
        }
    }

    /// Returns whether the file is gone.
    fn remove(&mut self, name: Name) -> bool {
        let error = self.disk.remove(&name.to_string()).err();
        let error = error.filter(|error| error.kind() != io::ErrorKind::NotFound);
        error.inspect(|error| self.report(error)).is_none()
    }

    fn report(&mut self, error: &io::Error) {
        (self.failed_writes, self.failed_lately) = (self.failed_writes + 1, true);
        self.trouble.get_or_insert_with(|| {
            let trouble = cannot_write(error);
            tracing::error!("{trouble}");
            trouble
        });
    }
}

pub fn cannot_write(error: &io::Error) -> String {
    format!(
        "cannot write to state_dir ({error}); metrics still flow, but a restart would lose what is not \
         delivered. Free some space, or make the folder writable"
    )
}

fn encode(header: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(header).map_err(io::Error::other)
}
