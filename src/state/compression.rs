//! A record's content may be gzip. No Protocol Buffers message begins as that does.

use std::borrow::Cow;
use std::io::{self, Read};

use flate2::Compression;
use flate2::bufread::{GzDecoder, GzEncoder};

use super::disk::MAX_FILE_BYTES;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub fn compress(content: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressed = Vec::new();
    GzEncoder::new(content, Compression::new(2)).read_to_end(&mut compressed)?;
    Ok(compressed)
}

pub fn decompress(content: &[u8]) -> io::Result<Cow<'_, [u8]>> {
    if !content.starts_with(&GZIP_MAGIC) {
        return Ok(content.into());
    }
    let mut plain = Vec::new();
    GzDecoder::new(content).take(MAX_FILE_BYTES).read_to_end(&mut plain)?;
    Ok(plain.into())
}
