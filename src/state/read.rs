//! Reads what an earlier process left in the state folder.

use std::collections::BTreeMap;
use std::io;

use serde::de::DeserializeOwned;

use super::name::{Checkpoint, Name};
use super::record::{self, Unreadable};
use super::{BatchHeader, Disk, Store, TargetHeader};
use crate::export::transport::Payload;
use crate::export::{Account, Batch, Queue};
use crate::otlp::delta::Ledger;

#[derive(Default)]
pub struct Stored {
    pub targets: BTreeMap<u64, StoredTarget>,
    /// By slot.
    pub exporters: BTreeMap<u64, StoredExporter>,
}

pub struct StoredTarget {
    pub header: TargetHeader,
    pub engine: Vec<u8>,
}

#[derive(Default)]
pub struct StoredExporter {
    /// `None` when only its requests are left.
    pub account: Option<Account>,
    pub queue: Queue,
}

impl Store {
    /// A file that cannot be read is reported and removed, and the rest are used.
    pub fn open(disk: Box<dyn Disk>) -> io::Result<(Self, Stored)> {
        let mut names: Vec<Name> = disk.list()?.iter().filter_map(|name| Name::parse(name)).collect();
        // Accounts come before their requests, and those in order.
        names.sort();
        let mut store = Self {
            disk,
            generations: BTreeMap::new(),
            trouble: None,
            failed_lately: false,
            failed_writes: 0,
            damaged_records: 0,
        };
        let mut stored = Stored::default();
        for name in names {
            if let Err(problem) = store.read(name, &mut stored) {
                tracing::warn!(
                    "state_dir: {name} {problem}, so it is removed and the other records are used"
                );
                store.damaged_records += 1;
                store.remove(name);
            }
        }
        Ok((store, stored))
    }

    fn read(&mut self, name: Name, stored: &mut Stored) -> Result<(), String> {
        let bytes = self.disk.read(&name.to_string()).map_err(|error| format!("cannot be read ({error})"))?;
        let (generation, content) = record::open(&bytes).map_err(|problem| problem.to_string())?;
        match name {
            Name::Copy(of, _) if self.generations.get(&of).is_some_and(|newest| *newest > generation) => {}
            Name::Copy(of @ Checkpoint::Target(key), _) => {
                let (header, engine) = decode(content)?;
                stored.targets.insert(key, StoredTarget { header, engine: engine.to_vec() });
                self.generations.insert(of, generation);
            }
            Name::Copy(of @ Checkpoint::Exporter(slot), _) => {
                let account: Account = decode(content)?.0;
                damaged_unless(account.ledgers.values().all(Ledger::is_sound))?;
                stored.exporters.entry(slot).or_default().account = Some(account);
                self.generations.insert(of, generation);
            }
            Name::Batch { slot, sequence } => {
                let (BatchHeader { time, items }, payload) = decode(content)?;
                damaged_unless(u32::try_from(items).is_ok())?;
                let exporter = stored.exporters.entry(slot).or_default();
                if exporter.account.as_ref().is_some_and(|account| sequence >= account.next_sequence) {
                    self.remove(name);
                } else {
                    let payload = Payload::from_stored(payload.to_vec());
                    exporter.queue.push(Batch { sequence, time, items, payload });
                }
            }
        }
        Ok(())
    }
}

fn decode<T: DeserializeOwned>(content: &[u8]) -> Result<(T, &[u8]), String> {
    postcard::take_from_bytes(content).map_err(|_| Unreadable::Damaged.to_string())
}

/// For content that decodes, but that no sidecar writes.
fn damaged_unless(is_sound: bool) -> Result<(), String> {
    is_sound.then_some(()).ok_or_else(|| Unreadable::Damaged.to_string())
}
