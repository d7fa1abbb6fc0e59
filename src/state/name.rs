//! The names of the state folder's files.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    V1 = 1,
    V2 = 2,
}

impl Format {
    /// Release 0.1.0 deletes a file that has one of its names and another format. It ignores these.
    fn suffix(self) -> &'static str {
        match self {
            Self::V1 => "",
            Self::V2 => ".v2",
        }
    }
}

/// Whose record it is, for the records that are rewritten.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Target(u64),
    Exporter(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum File {
    /// Copy 0 or 1. They are written in turn (double buffering), so a torn write spares one.
    Copy(Owner, u64),
    Request {
        slot: u64,
        sequence: u64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub format: Format,
    pub file: File,
}

impl Name {
    /// The name under which this release writes the file.
    pub fn current(file: File) -> Self {
        Self { format: Format::V2, file }
    }

    /// `None` for a file that is not ours, or that is named for a later format.
    pub fn parse(text: &str) -> Option<Self> {
        let format = if text.ends_with(Format::V2.suffix()) { Format::V2 } else { Format::V1 };
        let (kind, numbers) = text.strip_suffix(format.suffix())?.split_once('-')?;
        let (id, number) = numbers.split_once('.')?;
        let id = u64::from_str_radix(id, 16).ok()?;
        let number = number.parse().ok()?;
        // A new slot is the highest one plus 1, which must not overflow.
        let is_slot = u32::try_from(id).is_ok();
        let file = match kind {
            "target" if number < 2 => File::Copy(Owner::Target(id), number),
            "exporter" if is_slot && number < 2 => File::Copy(Owner::Exporter(id), number),
            "request" if is_slot => File::Request { slot: id, sequence: number },
            _ => return None,
        };
        let name = Self { format, file };
        if name.to_string() == text { Some(name) } else { None }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = self.format.suffix();
        match self.file {
            File::Copy(Owner::Target(key), copy) => write!(formatter, "target-{key:016x}.{copy}{suffix}"),
            File::Copy(Owner::Exporter(slot), copy) => write!(formatter, "exporter-{slot:x}.{copy}{suffix}"),
            File::Request { slot, sequence } => write!(formatter, "request-{slot:x}.{sequence}{suffix}"),
        }
    }
}
