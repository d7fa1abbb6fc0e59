//! Why a schema file is refused. A check gives a reason, its caller adds the line, and the loader adds the
//! file.

use serde_saphyr::Spanned;

use crate::model::text::Printable;
use crate::schema::error::SchemaError;
use crate::schema::version::VersionError;

/// What is wrong with an entry, in words for the file's author.
pub struct Invalid(pub String);

impl From<VersionError> for Invalid {
    fn from(error: VersionError) -> Self {
        Self(error.to_string())
    }
}

pub struct LineError {
    pub line: u64,
    pub reason: String,
}

impl LineError {
    pub fn at<T>(place: &Spanned<T>, reason: impl Into<String>) -> Self {
        Self { line: place.referenced.line(), reason: reason.into() }
    }

    pub fn in_file(self, path: &str) -> SchemaError {
        SchemaError(format!("{}:{}: {}", Printable(path), self.line.max(1), Printable(&self.reason)))
    }
}

/// For `map_err`: puts an error on the line of `place`.
pub fn at<T, E: Into<Invalid>>(place: &Spanned<T>) -> impl Fn(E) -> LineError {
    move |error| LineError::at(place, error.into().0)
}
