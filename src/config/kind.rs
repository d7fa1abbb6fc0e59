//! The vocabulary in which `keys` describes the settings.

use std::time::Duration;

use super::rules::Rule;
use crate::model::text::nearest;

pub struct Key {
    pub name: &'static str,
    pub kind: Kind,
    pub meaning: &'static str,
}

pub enum Kind {
    Scalar(Scalar),
    List(&'static Kind),
    /// The user chooses the names.
    Map(Names, Scalar),
    Section(&'static Section),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scalar {
    Switch,
    Choice(&'static [&'static str]),
    Count {
        least: u32,
    },
    Size,
    Time {
        least: Duration,
    },
    Share,
    Text,
    /// A name in any letter case, or `auto`.
    Server,
    /// A version, or `auto`.
    Version,
    HeaderValue,
    /// A path that infertap reads.
    Input,
    /// A path that infertap creates.
    Output,
    /// `HOST:PORT`, or `off`.
    Listen,
    TargetUrl,
    Endpoint,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Names {
    Attributes,
    Groups,
    Headers,
}

pub struct Section {
    /// In parts, so that sections can share some.
    pub parts: &'static [&'static [Key]],
    /// The key that a bare string in the section's place stands for.
    pub bare: Option<&'static str>,
    /// What must hold between the keys.
    pub rules: &'static [Rule],
}

impl Section {
    pub fn keys(&self) -> impl Iterator<Item = &'static Key> + use<> {
        self.parts.iter().copied().flatten()
    }

    pub fn key(&self, name: &str) -> Option<&'static Key> {
        self.keys().find(|key| key.name == name)
    }

    /// What to say of a key that this section lacks.
    pub fn refuse(&self, name: &str) -> String {
        let guess = nearest(name, self.keys().map(|key| key.name)).unwrap_or_default();
        let mut homes = Vec::new();
        super::keys::ROOT.find_homes(name, "", &mut homes);
        if homes.is_empty() {
            format!("is unknown; did you mean `{guess}`?")
        } else {
            format!("is unknown here; did you mean `{guess}`, or to nest it as {}?", homes.join(" or "))
        }
    }
}

impl Kind {
    /// Finds the keys that `name` would be, were it indented or nested otherwise.
    fn find_homes(&self, name: &str, path: &str, homes: &mut Vec<String>) {
        match self {
            Self::List(item) => item.find_homes(name, &child(path, "0"), homes),
            Self::Section(section) => {
                for key in section.keys() {
                    let path = child(path, key.name);
                    if key.name == name || path == name {
                        homes.push(format!("`{path}`"));
                    }
                    key.kind.find_homes(name, &path, homes);
                }
            }
            Self::Scalar(_) | Self::Map(..) => {}
        }
    }
}

/// The dotted key of `name` within `parent`, for messages. A slip such as `api-key=abc` makes a secret
/// part of a name, so the name ends at its first odd character.
pub fn child(parent: &str, name: &str) -> String {
    let (plain, rest) =
        name.split_at(name.find(|c: char| !c.is_alphanumeric() && !"._-".contains(c)).unwrap_or(name.len()));
    let dot = if parent.is_empty() { "" } else { "." };
    format!("{parent}{dot}{plain}{}", if rest.is_empty() { "" } else { "..." })
}
