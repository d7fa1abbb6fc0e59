//! Delivery to backends: delta, encode, queue, send.
//!
//! [`Exporters`] makes every decision and does no I/O. [`send_forever`] carries out its attempts.

mod attempt;
mod delta;
pub mod encode;
mod exporter_state;
mod exporters;
mod forwarder;
mod outbox;
mod pairing;
mod queue;
mod sender;
mod split;
pub mod transport;

pub use attempt::{Attempt, Next, Route};
pub use exporters::{Exporters, Source};
pub use outbox::ExporterStatus;
pub use sender::send_forever;
