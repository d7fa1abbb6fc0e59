//! A simulated server and a receiver, to stand on either side of the real pipeline.

mod stage;

pub use stage::Stage;
