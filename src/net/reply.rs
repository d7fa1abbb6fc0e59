//! An answer whose body is still to be read, within a cap.

use std::io::Read;

use flate2::bufread::MultiGzDecoder;
use http::{HeaderMap, Response, StatusCode};
use hyper::body::{Body as _, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::connection::Connection;
use super::error::Error;
use super::headers::header;

/// A body needs one of the permits to grow beyond this size.
pub(super) struct SizeTier {
    bytes: usize,
    pub permits: Semaphore,
}

/// Bounds the memory of all reads together, however many servers send endless bodies: at most eight
/// bodies are over 256 KiB at a time, and only one of them is over 1 MiB.
pub(super) static SIZE_TIERS: [SizeTier; 2] = [
    SizeTier { bytes: 256 << 10, permits: Semaphore::const_new(8) },
    SizeTier { bytes: 1 << 20, permits: Semaphore::const_new(1) },
];

/// A body in the last tier reserves this much address space at once, so that growing copies nothing.
/// It is more than glibc ever takes from its heap, so the memory goes back to the system afterwards.
const LARGE_BYTES: usize = 33 << 20;

/// What a failed read may leave allocated in the caller's buffer.
const KEPT_BYTES: usize = 64 << 10;

const GRPC_UNAUTHENTICATED: &str = "16";

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub trailers: HeaderMap,
    body: Incoming,
    connection: Connection,
    is_complete: bool,
}

impl Reply {
    pub(super) fn new(response: Response<Incoming>, connection: Connection) -> Self {
        let (head, body) = response.into_parts();
        let trailers = HeaderMap::new();
        Self { status: head.status, headers: head.headers, trailers, body, connection, is_complete: false }
    }

    /// Replaces the contents of `into` with the decompressed body; on failure or cancellation, with nothing.
    pub async fn read(&mut self, into: &mut Vec<u8>, max_bytes: usize) -> Result<(), Error> {
        into.clear();
        let announced = self.length().unwrap_or(0);
        if announced > max_bytes as u64 {
            return Err(Error::TooLarge);
        }
        let mut buffer = BodyBuffer { bytes: into, max_bytes, permits: Vec::new(), is_complete: false };
        buffer.bytes.reserve_exact((announced as usize).min(buffer.permitted_bytes()));
        while let Some(frame) = self.connection.frame(&mut self.body).await? {
            match frame.into_data() {
                Ok(data) => buffer.append(&data).await?,
                Err(frame) => self.trailers = frame.into_trailers().unwrap_or_default(),
            }
        }
        self.is_complete = true;
        match header(&self.headers, "content-encoding").to_ascii_lowercase().as_str() {
            _ if buffer.bytes.is_empty() => {}
            "" | "identity" => {}
            "gzip" | "x-gzip" => Box::pin(buffer.inflate()).await?,
            _ => return Err(Error::Protocol("it is compressed with something other than gzip".to_owned())),
        }
        buffer.is_complete = true;
        Ok(())
    }

    /// Whether the server refused the credentials. gRPC says so in a header, under HTTP status 200.
    pub(super) fn is_unauthenticated(&self) -> bool {
        self.status == StatusCode::UNAUTHORIZED
            || header(&self.headers, "grpc-status") == GRPC_UNAUTHENTICATED
    }

    /// The length of the body, if the server announced it.
    pub(super) fn length(&self) -> Option<u64> {
        self.body.size_hint().exact()
    }

    pub(super) fn into_connection(self) -> Option<Connection> {
        if self.is_complete { Some(self.connection) } else { None }
    }
}

/// The caller's buffer during a read. Dropped before the read is complete, it empties the buffer.
struct BodyBuffer<'a> {
    bytes: &'a mut Vec<u8>,
    max_bytes: usize,
    permits: Vec<SemaphorePermit<'static>>,
    is_complete: bool,
}

impl BodyBuffer<'_> {
    /// How large the body may grow with the permits that it holds.
    fn permitted_bytes(&self) -> usize {
        SIZE_TIERS.get(self.permits.len()).map_or(usize::MAX, |tier| tier.bytes)
    }

    async fn make_room(&mut self, size: usize) -> Result<(), Error> {
        if size > self.max_bytes {
            return Err(Error::TooLarge);
        }
        while let Some(tier) = SIZE_TIERS.get(self.permits.len())
            && size > tier.bytes
        {
            self.permits.push(tier.permits.acquire().await.map_err(|_| Error::TooLarge)?);
        }
        if self.permits.len() == SIZE_TIERS.len() {
            self.bytes.reserve_exact(LARGE_BYTES.saturating_sub(self.bytes.len()));
        }
        Ok(())
    }

    async fn append(&mut self, data: &[u8]) -> Result<(), Error> {
        self.make_room(self.bytes.len() + data.len()).await?;
        self.bytes.extend_from_slice(data);
        Ok(())
    }

    /// Decompresses one tier at a time, so that a small body cannot expand without the permits.
    async fn inflate(&mut self) -> Result<(), Error> {
        let compressed = std::mem::take(self.bytes);
        let mut decoder = MultiGzDecoder::new(compressed.as_slice());
        loop {
            self.make_room(self.bytes.len()).await?;
            let limit = self.permitted_bytes().min(self.max_bytes);
            let room = limit.saturating_add(1) - self.bytes.len();
            let read = decoder.by_ref().take(room as u64).read_to_end(self.bytes);
            read.map_err(|error| Error::Protocol(format!("damaged gzip: {error}")))?;
            if self.bytes.len() <= limit {
                return Ok(());
            }
        }
    }
}

impl Drop for BodyBuffer<'_> {
    fn drop(&mut self) {
        if !self.is_complete {
            self.bytes.clear();
            self.bytes.shrink_to(KEPT_BYTES);
        }
    }
}
