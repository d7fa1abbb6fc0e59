//! Writes and removes records, and reports when that fails.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use prost::Message;

use super::disk::{Disk, Stale};
use super::name::{File, Format, Name, Owner};
use super::{compression, envelope, record};

/// How many of a record's two copies a save writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Copies {
    /// The older one. If it is torn, the other is used. It is not compressed, since a scrape may ask for it.
    One,
    /// Either may then be damaged at no cost.
    Both,
}

pub struct Store {
    pub(super) disk: Box<dyn Disk>,
    /// The generation of each record's newer copy.
    pub(super) generations: BTreeMap<(Format, Owner), u64>,
    /// Files that could not be read, but may be intact. They are never overwritten or removed.
    pub(super) protected: BTreeSet<Name>,
    /// Files of format 1 that have been converted and are yet to be removed, in this order.
    pub(super) converted: Vec<Name>,
    /// Files that are out of date, and could not be removed.
    stale: BTreeSet<Name>,
    /// What the disk says about those.
    pub(super) mark: Stale,
    /// Why a write failed, until a whole export is written again.
    error: Option<String>,
    failed_this_round: bool,
    has_warned_of_mark: bool,
    pub failed_writes: u64,
    pub damaged_records: u64,
}

impl Store {
    pub(super) fn new(disk: Box<dyn Disk>) -> Self {
        Self {
            disk,
            generations: BTreeMap::new(),
            protected: BTreeSet::new(),
            converted: Vec::new(),
            stale: BTreeSet::new(),
            mark: Stale::Nothing,
            error: None,
            failed_this_round: false,
            has_warned_of_mark: false,
            failed_writes: 0,
            damaged_records: 0,
        }
    }

    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    pub fn save_target(&mut self, key: u64, target: &record::Target, copies: Copies) {
        self.save(Owner::Target(key), &target.encode_to_vec(), copies);
    }

    pub fn save_exporter(&mut self, slot: u64, exporter: &record::Exporter) {
        self.save(Owner::Exporter(slot), &exporter.encode_to_vec(), Copies::Both);
    }

    pub fn save_request(&mut self, slot: u64, sequence: u64, request: &record::Request) {
        self.save_encoded_request(slot, sequence, &request.encode_to_vec());
    }

    pub(super) fn save_encoded_request(&mut self, slot: u64, sequence: u64, content: &[u8]) {
        let name = Name::current(File::Request { slot, sequence });
        if let Err(error) = self.write(name, 0, content) {
            self.report(&error);
            self.remove(name);
        }
    }

    pub fn remove_target(&mut self, key: u64) {
        self.remove_copies(Owner::Target(key));
    }

    /// Its requests that could not be read are set aside, or a later start would give them to another.
    pub fn remove_exporter(&mut self, slot: u64) {
        for name in self.protected.clone() {
            if matches!(name.file, File::Request { slot: owner, .. } if owner == slot) {
                self.remove_or_mark(name);
            }
        }
        self.remove_copies(Owner::Exporter(slot));
    }

    pub fn remove_request(&mut self, slot: u64, sequence: u64) {
        self.remove_or_mark(Name::current(File::Request { slot, sequence }));
    }

    /// Call it after each export, so that it notices when writing works again.
    pub fn end_round(&mut self) {
        self.remove_converted();
        self.retry_removals();
        if !self.failed_this_round && self.error.take().is_some() {
            tracing::info!("state_dir can be written again");
        }
        self.failed_this_round = false;
    }

    /// What cannot be removed now is tried again, since the next start would take it for newer.
    pub(super) fn remove_converted(&mut self) {
        for name in std::mem::take(&mut self.converted) {
            if !self.remove(name) {
                self.converted.push(name);
            }
        }
    }

    pub(super) fn save(&mut self, owner: Owner, content: &[u8], copies: Copies) {
        let written = match copies {
            Copies::One => self.write_older_copy(owner, content),
            Copies::Both => self.write_both_copies(owner, content),
        };
        if let Err(error) = written {
            self.report(&error);
            self.remove_copies(owner);
        }
    }

    fn write_both_copies(&mut self, owner: Owner, content: &[u8]) -> io::Result<()> {
        let content = compression::compress(content)?;
        self.write_older_copy(owner, &content)?;
        self.write_older_copy(owner, &content)
    }

    fn write_older_copy(&mut self, owner: Owner, content: &[u8]) -> io::Result<()> {
        let generation = self.generations.entry((Format::V2, owner)).or_default();
        *generation = generation.wrapping_add(1);
        let generation = *generation;
        self.write(Name::current(File::Copy(owner, generation % 2)), generation, content)
    }

    fn write(&mut self, name: Name, generation: u64, content: &[u8]) -> io::Result<()> {
        self.set_aside_if_protected(name)?;
        self.disk.write(&name.to_string(), &envelope::seal(name.format as u16, generation, content))?;
        self.stale.remove(&name);
        Ok(())
    }

    /// A record's two files in the order to remove them, so that the older is never the only one left.
    pub(super) fn older_copy_first(&self, format: Format, owner: Owner) -> [Name; 2] {
        let newer = self.generations.get(&(format, owner)).map_or(0, |generation| generation % 2);
        [1 - newer, newer].map(|copy| Name { format, file: File::Copy(owner, copy) })
    }

    fn remove_copies(&mut self, owner: Owner) {
        let mut are_gone = true;
        for name in self.older_copy_first(Format::V2, owner) {
            are_gone &= self.remove_or_mark(name);
        }
        // A copy that stays must not outrank the next one written.
        if are_gone {
            self.generations.remove(&(Format::V2, owner));
        }
    }

    /// Removes a file that is out of date, or else warns the next start of it.
    fn remove_or_mark(&mut self, name: Name) -> bool {
        if self.remove(name) {
            self.stale.remove(&name);
            return true;
        }
        self.stale.insert(name);
        self.set_mark(self.mark.max(mark_for(name)));
        false
    }

    /// Tries again to remove what is out of date, and lowers the mark to what is left.
    pub(super) fn retry_removals(&mut self) {
        for name in self.stale.clone() {
            self.remove_or_mark(name);
        }
        self.set_mark(self.stale.iter().copied().map(mark_for).max().unwrap_or_default());
    }

    fn set_mark(&mut self, mark: Stale) {
        if mark == self.mark {
            return;
        }
        match self.disk.mark(mark) {
            Ok(()) => self.mark = mark,
            Err(error) if !self.has_warned_of_mark => {
                self.has_warned_of_mark = true;
                tracing::error!(
                    "state_dir is out of date and cannot be marked so ({error}); empty it before a restart, or \
                     deltas are sent twice"
                );
            }
            Err(_) => {}
        }
    }

    /// Returns whether the name is now free. A protected file is set aside instead.
    pub(super) fn remove(&mut self, name: Name) -> bool {
        match self.set_aside_if_protected(name).and_then(|()| self.disk.remove(&name.to_string())) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                self.report(&error);
                false
            }
            _ => true,
        }
    }

    /// Renames the file to `NAME.kept-N`, which no release reads or removes.
    fn set_aside_if_protected(&mut self, name: Name) -> io::Result<()> {
        if !self.protected.contains(&name) {
            return Ok(());
        }
        let taken = self.disk.list()?;
        if taken.contains(&name.to_string()) {
            let mut number = 1;
            while taken.contains(&format!("{name}.kept-{number}")) {
                number += 1;
            }
            self.disk.rename(&name.to_string(), &format!("{name}.kept-{number}"))?;
            tracing::warn!("state_dir: {name} is set aside as {name}.kept-{number}");
        }
        self.protected.remove(&name);
        Ok(())
    }

    fn report(&mut self, error: &io::Error) {
        self.failed_writes += 1;
        self.failed_this_round = true;
        if self.error.is_none() {
            let message = cannot_write(error);
            tracing::error!("{message}");
            self.error = Some(message);
        }
    }
}

fn mark_for(name: Name) -> Stale {
    match name.file {
        File::Copy(..) => Stale::Totals,
        File::Request { .. } => Stale::TotalsAndRequests,
    }
}

pub(super) fn cannot_write(error: &io::Error) -> String {
    format!(
        "cannot write to state_dir ({error}); metrics still flow, but a restart would lose what is not \
         delivered. Free some space, or make the folder writable"
    )
}
