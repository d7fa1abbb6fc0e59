//! Errors and warnings about the settings, collected so that one run reports them all.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::Display;

use super::key::Key;
use crate::model::text::Printable;

/// More errors than this are only counted.
const MAX_LISTED_ERRORS: usize = 100;

/// Every error, one a line: the key, where it was set, the cause and the remedy.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct ConfigErrors(pub Vec<String>);

/// Why one value is refused: the cause and the remedy, worded to follow the key.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(String);

impl InvalidValue {
    pub(super) fn new(problem: impl Into<String>) -> Self {
        Self(problem.into())
    }

    pub(super) fn expected(text: &str, form: &str) -> Self {
        Self(format!("{} is not valid; write {form}", quote(text)))
    }
}

/// The text for a message, unless it could be a misplaced URL, header or key.
pub fn quote(text: &str) -> String {
    if text.len() > 24 || text.contains(['@', '?', '=']) {
        "the value".to_owned()
    } else {
        format!("`{text}`")
    }
}

/// Its methods take `&self` because those of `config::Format` do.
#[derive(Default)]
pub struct Diagnostics {
    errors: RefCell<Vec<String>>,
    unlisted_errors: Cell<usize>,
    warnings: RefCell<Vec<String>>,
    refused_keys: RefCell<BTreeSet<Key>>,
}

impl Diagnostics {
    /// `origin` is a file and line, a variable or a flag.
    pub fn error(&self, key: &Key, origin: &str, problem: impl Display) {
        if self.is_full() {
            self.unlisted_errors.update(|count| count + 1);
        } else {
            self.errors.borrow_mut().push(line(key, origin, &problem));
        }
        self.refused_keys.borrow_mut().insert(key.clone());
    }

    pub fn warn(&self, key: &Key, origin: &str, problem: impl Display) {
        self.warnings.borrow_mut().push(line(key, origin, &problem));
    }

    /// An error that names its own origin.
    pub fn other_error(&self, error: impl Display) {
        self.errors.borrow_mut().push(Printable(&error.to_string()).to_string());
    }

    /// Whether this key, or a section that holds it, has an error.
    pub fn is_refused(&self, key: &Key) -> bool {
        key.ancestors().any(|ancestor| self.refused_keys.borrow().contains(&ancestor))
    }

    /// Whether further errors are only counted, so that their wording is not worth any work.
    pub fn is_full(&self) -> bool {
        self.errors.borrow().len() >= MAX_LISTED_ERRORS
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.borrow().is_empty()
    }

    pub fn into_errors(self) -> ConfigErrors {
        let mut errors = self.errors.into_inner();
        if self.unlisted_errors.get() > 0 {
            errors.push(format!("and {} more errors", self.unlisted_errors.get()));
        }
        ConfigErrors(errors)
    }

    pub fn into_warnings(self) -> Vec<String> {
        self.warnings.into_inner()
    }
}

fn line(key: &Key, origin: &str, problem: &dyn Display) -> String {
    let key = key.to_string();
    let line =
        if key.is_empty() { format!("{origin}: {problem}") } else { format!("{key} ({origin}): {problem}") };
    Printable(&line).to_string()
}
