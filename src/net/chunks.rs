//! The body of an answer that is sent while it is made.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::Frame;
use tokio::sync::mpsc;

/// A reader that stalls holds three or four chunks.
pub const CHUNK_BYTES: usize = 32 << 10;

enum Part {
    Chunk(Bytes),
    End,
}

pub struct Chunks(mpsc::Receiver<Part>);

/// Dropped before [`Self::finish`], it breaks the answer off, so that no reader takes a part for the whole.
pub struct ChunkSender(mpsc::Sender<Part>);

pub struct ReaderGone;

pub fn chunks() -> (ChunkSender, Chunks) {
    let (sender, receiver) = mpsc::channel(1);
    (ChunkSender(sender), Chunks(receiver))
}

impl ChunkSender {
    /// Waits until the reader's connection has taken the chunk before.
    pub async fn send(&self, chunk: impl Into<Bytes>) -> Result<(), ReaderGone> {
        self.0.send(Part::Chunk(chunk.into())).await.map_err(|_| ReaderGone)
    }

    pub async fn finish(self) -> Result<(), ReaderGone> {
        self.0.send(Part::End).await.map_err(|_| ReaderGone)
    }
}

impl hyper::body::Body for Chunks {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Poll::Ready(match ready!(self.0.poll_recv(context)) {
            Some(Part::Chunk(chunk)) => Some(Ok(Frame::data(chunk))),
            Some(Part::End) => None,
            None => Some(Err(io::ErrorKind::UnexpectedEof.into())),
        })
    }
}
