//! HTTP in both directions: the client with its authentication, proxies and TLS, and the listeners.

mod auth;
mod backoff;
mod body;
mod chunks;
mod client;
mod connection;
mod descriptors;
mod dial;
mod error;
mod headers;
pub mod page_buffers;
mod peer;
mod proxy;
mod reply;
mod self_signed;
mod server;
mod tasks;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod tls;
mod unverified;

pub use auth::percent_encoded;
pub use backoff::Backoff;
pub use body::{Body, respond};
pub use chunks::{CHUNK_BYTES, ChunkSender, Chunks, ReaderGone, chunks};
pub use client::Client;
pub use descriptors::raise_descriptor_limit;
pub use dial::is_loopback;
pub use error::Error;
pub use headers::header;
pub use peer::Peer;
pub use proxy::Proxy;
pub use reply::Reply;
pub use server::{BindError, bind, serve};
pub use tls::InlineTls;
