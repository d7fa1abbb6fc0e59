//! The envelope of everything in the state folder.
//!
//! | Bytes | Content, little-endian |
//! |---|---|
//! | 4 | `ITAP` |
//! | 4 | CRC-32 of all that follows, to the end of the content |
//! | 2 | Format version |
//! | 8 | Generation: of two copies, the higher is newer |
//! | 4 | Length of the content. A file may be longer, since it is overwritten in place |

const MAGIC: [u8; 4] = *b"ITAP";
const VERSION: u16 = 1;
const CHECKED_FROM: usize = 8;
const HEADER_BYTES: usize = 22;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("is torn or damaged")]
    Damaged,
    #[error("has format {0}, from a newer release")]
    Newer(u16),
}

/// The content is `parts`, one after another.
pub fn seal(generation: u64, parts: &[&[u8]]) -> Vec<u8> {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let mut record = Vec::with_capacity(HEADER_BYTES + length);
    record.extend(MAGIC.into_iter().chain([0; 4]).chain(VERSION.to_le_bytes()));
    record.extend(generation.to_le_bytes().into_iter().chain((length as u32).to_le_bytes()));
    parts.iter().for_each(|part| record.extend_from_slice(part));
    let checksum = crc32fast::hash(&record[CHECKED_FROM..]);
    record[MAGIC.len()..CHECKED_FROM].copy_from_slice(&checksum.to_le_bytes());
    record
}

/// The generation and the content.
pub fn open(record: &[u8]) -> Result<(u64, &[u8]), Unreadable> {
    let fields = || {
        let (checksum, checked) = record.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (version, rest) = checked.split_first_chunk()?;
        let (generation, rest) = rest.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let content = rest.get(..u32::from_le_bytes(*length) as usize)?;
        let checked = checked.get(..HEADER_BYTES - CHECKED_FROM + content.len())?;
        let is_whole = crc32fast::hash(checked) == u32::from_le_bytes(*checksum);
        is_whole.then(|| (u16::from_le_bytes(*version), u64::from_le_bytes(*generation), content))
    };
    match fields().ok_or(Unreadable::Damaged)? {
        (VERSION, generation, content) => Ok((generation, content)),
        (version, ..) => Err(Unreadable::Newer(version)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_cut_or_flipped_bit_is_noticed_and_a_stale_tail_is_not() {
        let record = seal(7, &[b"two ", b"parts"]);
        assert_eq!(open(&[&record[..], b"stale"].concat()), Ok((7, &b"two parts"[..])));
        for at in 0..record.len() {
            assert_eq!(open(&record[..at]), Err(Unreadable::Damaged));
            for bit in 0..8 {
                let mut flipped = record.clone();
                flipped[at] ^= 1 << bit;
                assert_eq!(open(&flipped), Err(Unreadable::Damaged));
            }
        }
    }

    #[test]
    fn a_newer_format_is_named() {
        let mut record = seal(1, &[b"x"]);
        record[CHECKED_FROM] = 2;
        let checksum = crc32fast::hash(&record[CHECKED_FROM..]);
        record[4..8].copy_from_slice(&checksum.to_le_bytes());
        assert_eq!(open(&record), Err(Unreadable::Newer(2)));
    }
}
