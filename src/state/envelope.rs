//! The envelope around every record. It is the same in all formats.
//!
//! | Bytes | Content, little-endian |
//! |---|---|
//! | 4 | `ITAP` |
//! | 4 | CRC-32 of all that follows, to the end of the content |
//! | 2 | Format version |
//! | 8 | Generation: of two copies, the higher is newer |
//! | 4 | Length of the content. A file may be longer, since it is overwritten in place |

const MAGIC: [u8; 4] = *b"ITAP";
const CHECKED_FROM: usize = 8;
const HEADER_BYTES: usize = 22;

#[derive(Debug, PartialEq, Eq)]
pub struct Opened<'a> {
    pub version: u16,
    pub generation: u64,
    pub content: &'a [u8],
}

pub fn seal(version: u16, generation: u64, content: &[u8]) -> Vec<u8> {
    let mut file = Vec::with_capacity(HEADER_BYTES + content.len());
    file.extend(MAGIC);
    file.resize(CHECKED_FROM, 0);
    file.extend(version.to_le_bytes());
    file.extend(generation.to_le_bytes());
    file.extend((content.len() as u32).to_le_bytes());
    file.extend_from_slice(content);
    let checksum = crc32fast::hash(&file[CHECKED_FROM..]);
    file[MAGIC.len()..CHECKED_FROM].copy_from_slice(&checksum.to_le_bytes());
    file
}

/// `None` if the file is torn or damaged.
pub fn open(file: &[u8]) -> Option<Opened<'_>> {
    let (checksum, checked) = file.strip_prefix(&MAGIC)?.split_first_chunk()?;
    let (version, rest) = checked.split_first_chunk()?;
    let (generation, rest) = rest.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let content = rest.get(..u32::from_le_bytes(*length) as usize)?;
    let checked = checked.get(..HEADER_BYTES - CHECKED_FROM + content.len())?;
    if crc32fast::hash(checked) != u32::from_le_bytes(*checksum) {
        return None;
    }
    Some(Opened {
        version: u16::from_le_bytes(*version),
        generation: u64::from_le_bytes(*generation),
        content,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_cut_or_flipped_bit_is_noticed_and_a_stale_tail_is_not() {
        let file = seal(2, 7, b"content");
        let expected = Opened { version: 2, generation: 7, content: b"content" };
        assert_eq!(open(&[&file[..], b"stale"].concat()), Some(expected));
        for at in 0..file.len() {
            assert_eq!(open(&file[..at]), None);
            for bit in 0..8 {
                let mut flipped = file.clone();
                flipped[at] ^= 1 << bit;
                assert_eq!(open(&flipped), None);
            }
        }
    }
}
