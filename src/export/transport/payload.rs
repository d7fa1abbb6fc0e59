//! A request's bytes, compressed once however often they are sent.

use std::cell::RefCell;
use std::io::Read;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use flate2::{Compress, FlushCompress, Status};

use crate::config::Compression;

/// No protobuf message begins so, since 0x1f would be the undefined wire type 7.
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const GZIP_LEVEL: u32 = 1;
const GZIP_WINDOW_BITS: u8 = 15;
/// The largest request that OTLP advises.
const MAX_PLAIN_BYTES: u64 = 64 << 20;

thread_local! {
    /// Setting one up costs more than compressing a small request.
    static COMPRESSOR: RefCell<Compress> =
        RefCell::new(Compress::new_gzip(flate2::Compression::new(GZIP_LEVEL), GZIP_WINDOW_BITS));
}

#[derive(Debug, thiserror::Error)]
#[error("a queued request is damaged and cannot be sent")]
pub struct Damaged;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Payload(Bytes);

impl Payload {
    pub fn new(protobuf: &[u8], compression: Compression) -> Self {
        let compressed = if compression == Compression::Gzip { gzip(protobuf) } else { None };
        Self::from_stored(compressed.unwrap_or_else(|| protobuf.to_vec()))
    }

    pub fn from_stored(stored: Vec<u8>) -> Self {
        // Without spare capacity, so that `len` is what a queue really holds.
        Self(stored.into_boxed_slice().into())
    }

    pub fn stored(&self) -> &[u8] {
        &self.0
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Before compression. Gzip ends with that length.
    pub fn plain_len(&self) -> usize {
        match self.0.last_chunk() {
            Some(length) if self.is_gzip() => u32::from_le_bytes(*length) as usize,
            _ => self.len(),
        }
    }

    pub(super) fn is_gzip(&self) -> bool {
        self.0.starts_with(&GZIP_MAGIC)
    }

    pub(super) fn into_bytes(self) -> Bytes {
        self.0
    }

    /// The same request, whose stored form is plain protobuf.
    pub fn decompressed(&self) -> Result<Self, Damaged> {
        self.decompressed_within(MAX_PLAIN_BYTES)
    }

    pub(super) fn decompressed_within(&self, max_bytes: u64) -> Result<Self, Damaged> {
        if !self.is_gzip() {
            return Ok(self.clone());
        }
        let mut plain = Vec::new();
        match MultiGzDecoder::new(self.stored()).take(max_bytes + 1).read_to_end(&mut plain) {
            Ok(length) if length as u64 <= max_bytes => Ok(Self(plain.into())),
            _ => Err(Damaged),
        }
    }
}

fn gzip(plain: &[u8]) -> Option<Vec<u8>> {
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.reset();
        let mut compressed = Vec::new();
        loop {
            compressed.reserve(plain.len() / 3 + 64);
            let rest = plain.get(usize::try_from(compressor.total_in()).ok()?..)?;
            if compressor.compress_vec(rest, &mut compressed, FlushCompress::Finish).ok()?
                == Status::StreamEnd
            {
                return Some(compressed);
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn survives_storage_whatever_its_size_and_entropy() {
        let mut random = fastrand::Rng::with_seed(7);
        for (length, symbols) in [(0, 1), (1, 255), (300_000, 255), (300_000, 2), (40, 4)] {
            let plain: Vec<u8> = (0..length).map(|_| random.u8(..symbols)).collect();
            for compression in [Compression::Gzip, Compression::None] {
                let restored = Payload::from_stored(Payload::new(&plain, compression).stored().to_vec());
                assert_eq!(restored.is_gzip(), compression == Compression::Gzip);
                assert_eq!(restored.plain_len(), length);
                assert_eq!(restored.decompressed().unwrap().stored(), plain);
            }
        }
    }

    #[test]
    fn a_cut_payload_is_damaged() {
        let whole = Payload::new(&[10; 1000], Compression::Gzip);
        assert!(Payload::from_stored(whole.stored()[..whole.len() - 3].to_vec()).decompressed().is_err());
    }
}
