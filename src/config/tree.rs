//! Settings as they were typed: every scalar is still text, and every value knows its source.

use std::fmt;
use std::rc::Rc;

use super::kind::{Kind, Names};

#[derive(Clone)]
pub enum Source {
    Default,
    /// Line 0 is the file as a whole.
    File {
        name: Rc<str>,
        line: usize,
    },
    Variable(Rc<str>),
    Flag(&'static str),
}

impl Source {
    pub fn at(&self, line: usize) -> Self {
        match self {
            Self::File { name, .. } => Self::File { name: name.clone(), line },
            other => other.clone(),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => formatter.write_str("default"),
            Self::File { name, line: 0 } | Self::Variable(name) => formatter.write_str(name),
            Self::File { name, line } => write!(formatter, "{name}, line {line}"),
            Self::Flag(flag) => formatter.write_str(flag),
        }
    }
}

#[derive(Clone)]
pub struct Node {
    pub typed: Typed,
    pub source: Source,
}

#[derive(Clone)]
pub enum Typed {
    Nothing,
    /// Its mistake has been reported.
    Refused,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub const NOTHING: Self = Self { typed: Typed::Nothing, source: Source::Default };

    pub fn new(typed: Typed, source: &Source) -> Self {
        Self { typed, source: source.clone() }
    }

    pub fn text(text: &str, source: &Source) -> Self {
        Self::new(Typed::Text(text.to_owned()), source)
    }

    /// The entry or item called `name`. Failing that this node, whose source is the nearest there is.
    pub fn within(&self, name: &str) -> &Self {
        let found = match &self.typed {
            Typed::Map(entries) => entries.iter().find(|(key, _)| key == name).map(|(_, node)| node),
            Typed::List(items) => name.parse().ok().and_then(|index: usize| items.get(index)),
            _ => None,
        };
        found.unwrap_or(self)
    }

    /// Spells out the short ways to write a list, a map or a section. What fits none is left for `check`.
    pub fn shape(&mut self, kind: &Kind) {
        let source = &self.source;
        self.typed = match (std::mem::replace(&mut self.typed, Typed::Nothing), kind) {
            (typed, Kind::Scalar(_)) => typed,
            (Typed::Text(text), _) if text.trim().is_empty() => Typed::Nothing,
            (Typed::Text(text), Kind::List(_)) => {
                Typed::List(split(&text).map(|item| Self::text(item, source)).collect())
            }
            (map @ Typed::Map(_), Kind::List(Kind::Section(_))) => Typed::List(vec![Self::new(map, source)]),
            (Typed::Text(text), Kind::Section(section)) => match section.bare {
                Some(name) => Typed::Map(vec![(name.to_owned(), Self::text(&text, source))]),
                None => Typed::Text(text),
            },
            (Typed::Text(text), Kind::Map(names, _)) => {
                let pair = |pair: &str| {
                    let (name, value) = pair.split_once('=')?;
                    Some((name.to_owned(), Self::text(value.trim(), source)))
                };
                let pairs: Option<_> = split(&text).map(pair).collect();
                pairs.map_or(Typed::Text(text), |pairs| Typed::Map(flatten(pairs, *names)))
            }
            (Typed::Map(entries), Kind::Map(names, _)) => Typed::Map(flatten(entries, *names)),
            (typed, _) => typed,
        };
    }
}

pub fn split(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// TOML reads `service.name = "x"` as a table within a table; here it is one name again.
fn flatten(entries: Vec<(String, Node)>, names: Names) -> Vec<(String, Node)> {
    let mut flat = Vec::with_capacity(entries.len());
    for (name, node) in entries {
        let name =
            if names == Names::Attributes { name.trim().to_owned() } else { name.trim().to_lowercase() };
        match node.typed {
            Typed::Map(inner) if names == Names::Attributes => {
                flat.extend(
                    flatten(inner, names).into_iter().map(|(tail, node)| (format!("{name}.{tail}"), node)),
                );
            }
            _ => flat.push((name, node)),
        }
    }
    flat
}
