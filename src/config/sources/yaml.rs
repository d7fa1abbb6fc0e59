//! YAML, and so JSON, to a `config::Value`. It works on the parser's events, where `0.10` is still text.

use std::collections::BTreeMap;

use config::{Map, Value, ValueKind};
use granit_parser::{Event, Parser, ScalarStyle, StrInput};

use super::shorthand::insert_once;
use crate::config::diagnostics::Diagnostics;
use crate::config::key::Key;

/// A key or value takes some hundred bytes while it is checked, so a file's size alone does not bound memory.
pub const MAX_NODES: usize = 100_000;
pub const TOO_MANY_NODES: &str =
    "has more than 100000 keys and values; check that it is the settings file, or use `discover`";
const MAX_DEPTH: usize = 32;
/// Aliases of aliases grow exponentially, so what they may copy is capped.
const MAX_COPIED_BYTES: usize = 16 << 20;

/// The text cannot be read at all. The problem never quotes it: the line may hold a secret.
#[derive(Debug, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct SyntaxError {
    pub origin: String,
    pub problem: String,
}

/// `key` is where the text belongs in the settings. A repeated key is reported, and parsing goes on.
pub fn parse(
    text: &str,
    origin_of_line: &dyn Fn(usize) -> String,
    key: &Key,
    diagnostics: &Diagnostics,
) -> Result<Value, SyntaxError> {
    let mut reader = Reader {
        parser: Parser::new_from_str(text),
        origin_of_line,
        diagnostics,
        line: 1,
        anchors: BTreeMap::new(),
        copied_bytes: 0,
        nodes: 0,
    };
    let mut root = Value::new(Some(&reader.origin()), ValueKind::Nil);
    while let Some(event) = reader.next()? {
        let origin = reader.origin();
        let document = reader.value(event, key, 0)?;
        match (&root.kind, &document.kind) {
            (_, ValueKind::Nil) => {}
            (ValueKind::Nil, _) => root = document,
            _ => {
                let problem = "a second document begins; remove the `---` before it".to_owned();
                return Err(SyntaxError { origin, problem });
            }
        }
    }
    Ok(root)
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    origin_of_line: &'a dyn Fn(usize) -> String,
    diagnostics: &'a Diagnostics,
    /// The line of the latest event.
    line: usize,
    anchors: BTreeMap<usize, Value>,
    copied_bytes: usize,
    nodes: usize,
}

impl<'a> Reader<'a> {
    /// The event that begins the next value, or `None` where its list, map or stream ends.
    fn next(&mut self) -> Result<Option<Event<'a>>, SyntaxError> {
        for step in self.parser.by_ref() {
            let (event, span) = step.map_err(|error| SyntaxError {
                origin: (self.origin_of_line)(error.marker().line()),
                problem: format!("{}; check the indentation, quotes and brackets there", error.info()),
            })?;
            self.line = span.start.line();
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                event if event.is_node() => return Ok(Some(event)),
                _ => {}
            }
        }
        Ok(None)
    }

    fn value(&mut self, event: Event<'a>, key: &Key, depth: usize) -> Result<Value, SyntaxError> {
        if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Err(self.error("YAML reads a leading `!` as a tag; put the value in quotes"));
        }
        self.check_depth(depth)?;
        self.nodes += if let Event::Scalar { value, .. } = &event { nodes_in(value) } else { 1 };
        if self.nodes > MAX_NODES {
            return Err(self.error(TOO_MANY_NODES));
        }
        let origin = self.origin();
        let anchor = event.anchor_id();
        let kind = match event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, tag: None, .. } if is_null(&value) => {
                ValueKind::Nil
            }
            Event::Scalar { value, .. } => ValueKind::String(value.into_owned()),
            Event::SequenceStart { .. } => {
                let mut items = Vec::new();
                while let Some(event) = self.next()? {
                    items.push(self.value(event, &key.item(items.len()), depth + 1)?);
                }
                ValueKind::Array(items)
            }
            Event::MappingStart { .. } => ValueKind::Table(self.entries(key, depth + 1)?),
            alias => {
                let Some(anchored) = alias.alias_id().and_then(|id| self.anchors.get(&id)).cloned() else {
                    return Err(self.error("an alias is inside its own anchor; move it out"));
                };
                self.count_copy(&anchored, depth)?;
                anchored.kind
            }
        };
        let value = Value::new(Some(&origin), kind);
        if let Some(id) = anchor {
            self.count_copy(&value, depth)?;
            self.anchors.insert(id, value.clone());
        }
        Ok(value)
    }

    fn entries(&mut self, key: &Key, depth: usize) -> Result<Map<String, Value>, SyntaxError> {
        let mut entries = Map::new();
        let mut inherited = Vec::new();
        while let Some(event) = self.next()? {
            // An entry's origin is the line of its name.
            let origin = self.origin();
            let ValueKind::String(name) = self.value(event, key, depth)?.kind else {
                return Err(self.error("a key is not a name; put a value that has `{` or `[` in quotes"));
            };
            let Some(event) = self.next()? else { break };
            match self.value(event, &key.child(&name), depth)?.kind {
                ValueKind::Array(maps) if name == "<<" => {
                    inherited.extend(maps.into_iter().map(|map| map.kind))
                }
                map if name == "<<" => inherited.push(map),
                kind => {
                    insert_once(&mut entries, name, Value::new(Some(&origin), kind), key, self.diagnostics)
                }
            }
        }
        for map in inherited {
            let ValueKind::Table(map) = map else {
                return Err(self.error("`<<` merges maps only; give it the alias of one"));
            };
            for (name, entry) in map {
                entries.entry(name).or_insert(entry);
            }
        }
        Ok(entries)
    }

    /// Counts a copy of `value` against the caps on depth and bytes.
    fn count_copy(&mut self, value: &Value, depth: usize) -> Result<(), SyntaxError> {
        self.check_depth(depth)?;
        self.copied_bytes += size_of::<Value>() + value.origin().map_or(0, str::len);
        match &value.kind {
            ValueKind::String(text) => self.copied_bytes += text.len(),
            ValueKind::Array(items) => {
                for item in items {
                    self.count_copy(item, depth + 1)?;
                }
            }
            ValueKind::Table(entries) => {
                for (name, entry) in entries {
                    self.copied_bytes += name.len();
                    self.count_copy(entry, depth + 1)?;
                }
            }
            _ => {}
        }
        if self.copied_bytes > MAX_COPIED_BYTES {
            return Err(self.error("aliases expand to more than 16MiB; use fewer"));
        }
        Ok(())
    }

    fn check_depth(&self, depth: usize) -> Result<(), SyntaxError> {
        if depth > MAX_DEPTH {
            return Err(self.error("is nested deeper than any setting; check the brackets and indentation"));
        }
        Ok(())
    }

    fn origin(&self) -> String {
        (self.origin_of_line)(self.line)
    }

    fn error(&self, problem: &str) -> SyntaxError {
        SyntaxError { origin: self.origin(), problem: problem.to_owned() }
    }
}

/// Text may stand for a list, with commas between its items.
pub fn nodes_in(scalar: &str) -> usize {
    1 + scalar.matches(',').count()
}

pub fn is_null(plain: &str) -> bool {
    matches!(plain, "" | "~" | "null" | "Null" | "NULL")
}
