//! The process's variables.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

/// A copy of the variables. It has no `Debug`: they hold secrets.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    pub fn from_process() -> Self {
        std::env::vars_os().collect()
    }

    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Trimmed. `None` if it is empty, or not UTF-8.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        Some(self.get(name)?.to_str()?.trim()).filter(|text| !text.is_empty())
    }

    /// The variables whose names are UTF-8.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.0.iter().filter_map(|(name, value)| Some((name.to_str()?, value.as_os_str())))
    }
}

impl<Name: Into<OsString>, Value: Into<OsString>> FromIterator<(Name, Value)> for Environment {
    fn from_iter<Pairs: IntoIterator<Item = (Name, Value)>>(pairs: Pairs) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}
