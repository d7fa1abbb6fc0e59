//! Delivery to backends.

pub mod delta;
pub mod encode;
mod outbox;
mod queue;
pub mod split;
pub mod transport;

pub use outbox::{Account, Attempt, Outbox};
pub use queue::{Batch, Queue};
