//! Delivery to backends: delta, encode, queue, send.
//!
//! [`Exporters`] makes every decision and does no I/O. [`send_forever`] carries out its attempts.

mod attempt;
mod decode;
pub(crate) mod delta;
pub mod encode;
mod exporter_state;
mod exporters;
mod forwarder;
mod merge;
mod outbox;
mod pairing;
mod queue;
mod sender;
mod source;
mod split;
mod staleness;
mod tenant;
pub mod transport;

#[cfg(any(test, feature = "internals"))]
pub use attempt::Next;
#[cfg(test)]
pub use attempt::Wakeups;
pub use attempt::{Attempt, Route};
pub use exporters::Exporters;
pub use outbox::ExporterStatus;
pub use sender::send_forever;
pub use source::Source;
