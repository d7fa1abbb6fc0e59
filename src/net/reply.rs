//! An answer whose body is still to be read, within a cap.

use std::io::Read;

use flate2::bufread::MultiGzDecoder;
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, Response, StatusCode};
use hyper::body::{Body as _, Incoming};

use super::connection::Connection;
use super::error::Error;
use super::headers::header;
use crate::budget::{Pool, Reservation};

/// All pages together may take this much more than the largest one, or than `USUAL_MAX_PAGE_BYTES`.
const SPARE_PAGE_BYTES: usize = 8 << 20;
const USUAL_MAX_PAGE_BYTES: usize = 16 << 20;
/// A body of unknown length grows by this much at a time.
const STEP_BYTES: usize = 64 << 10;

/// A body beyond `LARGE_BYTES` takes `MAPPED_BYTES` of address space at once, so that growing copies nothing.
/// That is more than glibc ever takes from its heap, so the memory goes back to the system afterwards.
const LARGE_BYTES: usize = 1 << 20;
const MAPPED_BYTES: usize = 33 << 20;

/// What a failed read may leave allocated in the caller's buffer.
const KEPT_BYTES: usize = 64 << 10;

const GRPC_UNAUTHENTICATED: &str = "16";
/// Parts of the names of AWS's errors about credentials.
const AWS_REFUSALS: &[&str] = &["AccessDenied", "Signature", "Token", "UnrecognizedClient", "RequestExpired"];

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
        self.fill(BodyBuffer::new(into, max_bytes, None), 0).await
    }

    /// The same, within the memory that all targets' pages share. Room for the whole page is taken first, by
    /// its announced length or else by `expected_bytes`. So large pages take turns, where several that were
    /// half read would wait for each other.
    pub(super) async fn read_page(
        &mut self,
        into: &mut Vec<u8>,
        max_bytes: usize,
        expected_bytes: usize,
    ) -> Result<(), Error> {
        let pool_cap = max_bytes.max(USUAL_MAX_PAGE_BYTES).saturating_add(SPARE_PAGE_BYTES);
        let reservation = Reservation::new(Pool::Pages, pool_cap);
        let buffer = BodyBuffer::new(into, max_bytes, Some(&reservation));
        reservation.unless_shed(self.fill(buffer, expected_bytes)).await?
    }

    async fn fill(&mut self, mut buffer: BodyBuffer<'_>, expected_bytes: usize) -> Result<(), Error> {
        let size = self.length().map_or(Ok(expected_bytes), usize::try_from).unwrap_or(usize::MAX);
        if size > buffer.max_bytes {
            return Err(Error::TooLarge);
        }
        buffer.make_room(size).await?;
        while let Some(frame) = self.connection.frame(&mut self.body).await? {
            match frame.into_data() {
                Ok(data) => buffer.append(&data).await?,
                Err(frame) => self.trailers = frame.into_trailers().unwrap_or_default(),
            }
        }
        self.is_complete = true;
        match header(&self.headers, CONTENT_ENCODING).to_ascii_lowercase().as_str() {
            _ if buffer.bytes.is_empty() => {}
            "" | "identity" => {}
            "gzip" | "x-gzip" => Box::pin(buffer.inflate()).await?,
            _ => return Err(Error::Protocol("it is compressed with something other than gzip".to_owned())),
        }
        buffer.is_complete = true;
        Ok(())
    }

    /// The next part of a body that is read as it comes, or `None` at its end.
    pub async fn next_data(&mut self) -> Result<Option<bytes::Bytes>, Error> {
        let frame = self.connection.frame(&mut self.body).await?;
        Ok(frame.and_then(|frame| frame.into_data().ok()))
    }

    /// Whether the server refused the credentials. gRPC says so in a header or a trailer, under HTTP status
    /// 200, and some of AWS's services in a header, under 400.
    pub fn is_unauthenticated(&self) -> bool {
        let is_aws_refusal = |error: &str| AWS_REFUSALS.iter().any(|name| error.contains(name));
        self.status == StatusCode::UNAUTHORIZED
            || self.headers.iter().chain(&self.trailers).any(|(name, value)| match name.as_str() {
                "grpc-status" => value == GRPC_UNAUTHENTICATED,
                "x-amzn-errortype" => value.to_str().is_ok_and(is_aws_refusal),
                _ => false,
            })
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
    reservation: Option<&'a Reservation>,
    /// The size of the compressed body, while it is held beside `bytes`.
    compressed_bytes: usize,
    is_complete: bool,
}

impl<'a> BodyBuffer<'a> {
    fn new(bytes: &'a mut Vec<u8>, max_bytes: usize, reservation: Option<&'a Reservation>) -> Self {
        bytes.clear();
        Self { bytes, max_bytes, reservation, compressed_bytes: 0, is_complete: false }
    }

    async fn make_room(&mut self, size: usize) -> Result<(), Error> {
        if let Some(reservation) = self.reservation {
            reservation.grow_to((self.compressed_bytes + size).next_multiple_of(STEP_BYTES)).await?;
        }
        let capacity = if size > LARGE_BYTES { MAPPED_BYTES } else { size };
        self.bytes.reserve(capacity.saturating_sub(self.bytes.len()));
        Ok(())
    }

    async fn append(&mut self, data: &[u8]) -> Result<(), Error> {
        let size = self.bytes.len() + data.len();
        if size > self.max_bytes {
            return Err(Error::TooLarge);
        }
        self.make_room(size).await?;
        self.bytes.extend_from_slice(data);
        Ok(())
    }

    /// Decompresses a step at a time, so that a small body cannot expand without room.
    async fn inflate(&mut self) -> Result<(), Error> {
        let compressed = std::mem::take(self.bytes);
        self.compressed_bytes = compressed.len();
        let mut decoder = MultiGzDecoder::new(compressed.as_slice());
        loop {
            self.make_room(self.bytes.len() + STEP_BYTES).await?;
            let read = decoder.by_ref().take(STEP_BYTES as u64).read_to_end(self.bytes);
            let read = read.map_err(|error| Error::Protocol(format!("damaged gzip: {error}")))?;
            if self.bytes.len() > self.max_bytes {
                return Err(Error::TooLarge);
            }
            if read < STEP_BYTES {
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
