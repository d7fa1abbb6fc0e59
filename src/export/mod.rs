//! Delivery to backends.

pub mod transport;
