//! What the state folder's files are called.

use std::fmt;

/// A record that changes. It has two copies, written in turn, so a torn write spares one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Checkpoint {
    Target(u64),
    Exporter(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    Copy(Checkpoint, u64),
    Batch { slot: u64, sequence: u64 },
}

impl Name {
    /// `None` for a file that is not ours.
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, numbers) = text.split_once('-')?;
        let (first, second) = numbers.split_once('.')?;
        let (first, second) = (u64::from_str_radix(first, 16).ok()?, second.parse().ok()?);
        // New slots are counted on from the highest.
        let is_slot = u32::try_from(first).is_ok();
        let name = match kind {
            "target" if second < 2 => Self::Copy(Checkpoint::Target(first), second),
            "exporter" if is_slot && second < 2 => Self::Copy(Checkpoint::Exporter(first), second),
            "request" if is_slot => Self::Batch { slot: first, sequence: second },
            _ => return None,
        };
        (name.to_string() == text).then_some(name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Copy(Checkpoint::Target(key), copy) => write!(formatter, "target-{key:016x}.{copy}"),
            Self::Copy(Checkpoint::Exporter(slot), copy) => write!(formatter, "exporter-{slot:x}.{copy}"),
            Self::Batch { slot, sequence } => write!(formatter, "request-{slot:x}.{sequence}"),
        }
    }
}
