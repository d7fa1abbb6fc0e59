//! Reads what an earlier process left in the state folder.

use std::collections::BTreeMap;
use std::io;

use prost::Message;

use super::name::{File, Format, Name, Owner};
use super::record::{self, Invalid};
use super::store::Store;
use super::{compression, envelope, v1};

#[derive(Debug, Default, PartialEq)]
pub struct Stored {
    /// By key.
    pub targets: BTreeMap<u64, record::Target>,
    /// By slot.
    pub exporters: BTreeMap<u64, StoredExporter>,
}

#[derive(Debug, Default, PartialEq)]
pub struct StoredExporter {
    /// `None` when only its requests are left.
    pub state: Option<record::Exporter>,
    /// By sequence number.
    pub requests: BTreeMap<u64, record::Request>,
}

#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error("is torn or damaged")]
    Damaged,
    #[error("has format {0}, from a newer release")]
    Newer(u16),
    #[error("cannot be read ({0})")]
    Io(#[from] io::Error),
}

impl From<Invalid> for ReadError {
    fn from(_: Invalid) -> Self {
        Self::Damaged
    }
}

/// Reads the files of one format. One that cannot be used is reported, and the rest are used.
pub fn all(store: &mut Store, names: &[Name], format: Format) -> Stored {
    let mut names: Vec<Name> = names.iter().copied().filter(|name| name.format == format).collect();
    // An exporter's record sorts before its requests, which are checked against it.
    names.sort();
    let mut stored = Stored::default();
    for name in names {
        let Err(error) = read(store, name, &mut stored) else { continue };
        store.damaged_records += 1;
        if matches!(error, ReadError::Damaged) {
            tracing::warn!("state_dir: {name} {error}, so it is removed and the other records are used");
            store.remove(name);
            continue;
        }
        tracing::warn!("state_dir: {name} {error}, so it is kept and the other records are used");
        store.protected.insert(name);
        // A request stays for a later start to send. Any other record would be stale by then.
        if matches!(name.file, File::Copy(..)) {
            store.remove(name);
        }
    }
    stored
}

fn read(store: &mut Store, name: Name, stored: &mut Stored) -> Result<(), ReadError> {
    let bytes = store.disk.read(&name.to_string())?;
    let envelope::Opened { version, generation, content } =
        envelope::open(&bytes).ok_or(ReadError::Damaged)?;
    if version != name.format as u16 {
        return Err(if version > name.format as u16 {
            ReadError::Newer(version)
        } else {
            ReadError::Damaged
        });
    }
    match name.file {
        File::Copy(owner, _) => {
            if store.generations.get(&(name.format, owner)).is_some_and(|newest| *newest > generation) {
                return Ok(());
            }
            match owner {
                Owner::Target(key) => {
                    stored.targets.insert(key, decode(name.format, content, v1::target)?);
                }
                Owner::Exporter(slot) => {
                    let state = decode(name.format, content, v1::exporter)?;
                    if !state.is_valid() {
                        return Err(ReadError::Damaged);
                    }
                    stored.exporters.entry(slot).or_default().state = Some(state);
                }
            }
            store.generations.insert((name.format, owner), generation);
        }
        File::Request { slot, sequence } => {
            let request = decode(name.format, content, v1::request)?;
            if u32::try_from(request.items).is_err() {
                return Err(ReadError::Damaged);
            }
            let exporter = stored.exporters.entry(slot).or_default();
            let was_never_sent = exporter.state.as_ref().is_some_and(|state| sequence >= state.next_sequence);
            if was_never_sent {
                store.remove(name);
            } else {
                exporter.requests.insert(sequence, request);
            }
        }
    }
    Ok(())
}

fn decode<T: Message + Default>(
    format: Format,
    content: &[u8],
    from_v1: fn(&[u8]) -> Result<T, Invalid>,
) -> Result<T, Invalid> {
    match format {
        Format::V1 => from_v1(content),
        Format::V2 => {
            T::decode(&*compression::decompress(content).map_err(|_| Invalid)?).map_err(|_| Invalid)
        }
    }
}
