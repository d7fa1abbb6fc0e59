//! `infertap top`: a live view of model servers. It draws a screen on a terminal, and plain lines elsewhere.
//!
//! `watch` scrapes each target into its `target_view`. `display` shows those through `terminal` or `plain`.

mod columns;
mod command;
mod display;
mod plain;
mod screen;
mod target_view;
mod terminal;
#[cfg(test)]
mod tests;
mod watch;

pub use command::{Args, run};
