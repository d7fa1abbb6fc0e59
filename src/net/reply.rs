//! An answer whose body is still to be read, within a cap.

use std::io::Read;

use flate2::bufread::MultiGzDecoder;
use http::{HeaderMap, Response, StatusCode};
use hyper::body::{Body as _, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::connection::Connection;
use super::{Error, header};

/// A body needs a turn to grow past each of these sizes, so that many endless ones cannot add up.
pub(super) static GATES: [(usize, Semaphore); 2] =
    [(256 << 10, Semaphore::const_new(8)), (1 << 20, Semaphore::const_new(1))];

/// A body past the last gate gets this much address space at once, so that growing copies nothing.
/// It is more than glibc ever takes from its heap, so the memory goes back to the system afterwards.
const LARGE_BYTES: usize = 33 << 20;

/// What a failed read may leave allocated in the caller's buffer.
const KEPT_BYTES: usize = 64 << 10;

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub trailers: HeaderMap,
    body: Incoming,
    connection: Connection,
    complete: bool,
}

impl Reply {
    pub(super) fn new(response: Response<Incoming>, connection: Connection) -> Self {
        let (head, body) = response.into_parts();
        let trailers = HeaderMap::new();
        Self { status: head.status, headers: head.headers, trailers, body, connection, complete: false }
    }

    /// Replaces the contents of `into` with the decompressed body; on failure or cancellation, with nothing.
    pub async fn read(&mut self, into: &mut Vec<u8>, max_bytes: usize) -> Result<(), Error> {
        into.clear();
        let announced = self.length().unwrap_or(0);
        if announced > max_bytes as u64 {
            return Err(Error::TooLarge);
        }
        let mut filling = Filling { bytes: into, max_bytes, turns: Vec::new(), complete: false };
        filling.bytes.reserve_exact((announced as usize).min(filling.next_gate()));
        while let Some(frame) = self.connection.frame(&mut self.body).await? {
            match frame.into_data() {
                Ok(data) => filling.append(&data).await?,
                Err(frame) => self.trailers = frame.into_trailers().unwrap_or_default(),
            }
        }
        self.complete = true;
        match header(&self.headers, "content-encoding").to_ascii_lowercase().as_str() {
            _ if filling.bytes.is_empty() => {}
            "" | "identity" => {}
            "gzip" | "x-gzip" => Box::pin(filling.inflate()).await?,
            _ => return Err(Error::Protocol("it is compressed with something other than gzip".to_owned())),
        }
        filling.complete = true;
        Ok(())
    }

    pub(super) fn length(&self) -> Option<u64> {
        self.body.size_hint().exact()
    }

    pub(super) fn into_connection(self) -> Option<Connection> {
        self.complete.then_some(self.connection)
    }
}

struct Filling<'a> {
    bytes: &'a mut Vec<u8>,
    max_bytes: usize,
    turns: Vec<SemaphorePermit<'static>>,
    complete: bool,
}

impl Filling<'_> {
    fn next_gate(&self) -> usize {
        GATES.get(self.turns.len()).map_or(usize::MAX, |(size, _)| *size)
    }

    async fn make_room(&mut self, size: usize) -> Result<(), Error> {
        if size > self.max_bytes {
            return Err(Error::TooLarge);
        }
        while let Some((_, gate)) = GATES.get(self.turns.len()).filter(|(gate, _)| size > *gate) {
            self.turns.push(gate.acquire().await.map_err(|_| Error::TooLarge)?);
        }
        if self.turns.len() == GATES.len() {
            self.bytes.reserve_exact(LARGE_BYTES.saturating_sub(self.bytes.len()));
        }
        Ok(())
    }

    async fn append(&mut self, data: &[u8]) -> Result<(), Error> {
        self.make_room(self.bytes.len() + data.len()).await?;
        self.bytes.extend_from_slice(data);
        Ok(())
    }

    async fn inflate(&mut self) -> Result<(), Error> {
        let compressed = std::mem::take(self.bytes);
        let mut decoder = MultiGzDecoder::new(compressed.as_slice());
        loop {
            self.make_room(self.bytes.len()).await?;
            let limit = self.next_gate().min(self.max_bytes);
            let room = limit.saturating_add(1) - self.bytes.len();
            let read = decoder.by_ref().take(room as u64).read_to_end(self.bytes);
            read.map_err(|error| Error::Protocol(format!("damaged gzip: {error}")))?;
            if self.bytes.len() <= limit {
                return Ok(());
            }
        }
    }
}

impl Drop for Filling<'_> {
    fn drop(&mut self) {
        if !self.complete {
            self.bytes.clear();
            self.bytes.shrink_to(KEPT_BYTES);
        }
    }
}
