//! Why part of a recording cannot be used.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::model::text::Printable;

/// Names a file, what is wrong with it and the remedy. It is printable.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Problem(String);

impl Problem {
    pub(super) fn at(path: &Path, what: impl Display) -> Self {
        let place = if path == Path::new("-") { "standard input".into() } else { path.to_string_lossy() };
        Self(Printable(&format!("{place}: {what}")).to_string())
    }

    pub(super) fn unreadable(path: &Path, error: &io::Error) -> Self {
        Self::at(path, format_args!("cannot read it ({error}); check the path and its permissions"))
    }
}
