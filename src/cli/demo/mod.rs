//! A simulated server and a receiver, to stand on either side of the real pipeline.

pub mod command;
mod receiver;
mod stage;
mod table;

pub use receiver::Receiver;
pub use stage::Stage;
pub use table::{Truth, render};
