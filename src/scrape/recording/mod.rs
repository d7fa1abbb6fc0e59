//! Recordings on disk: reading one, and playing it.

mod index;
mod player;
mod problem;
mod reader;
mod replay;
#[cfg(test)]
mod tests;

pub use index::without_bom;
pub use player::{Playback, play};
pub use problem::Problem;
#[cfg(any(test, feature = "internals"))]
pub use reader::Content;
pub use reader::{FORMAT, Recording};
pub use replay::{Replayed, Step, replay};
