//! Delivery to backends.

mod outbox;
mod queue;
pub mod transport;

pub use outbox::{Account, Attempt, Outbox};
pub use queue::{Batch, Queue};
