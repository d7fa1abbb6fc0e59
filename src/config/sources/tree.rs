//! The settings merged so far, and how a variable or flag sets one key in them.

use config::{ConfigError, Map, Source, Value, ValueKind};
use serde_json::Value as Json;

use super::shorthand::spell_out;
use super::yaml;
use crate::config::diagnostics::Diagnostics;
use crate::config::key::{Key, Step};
use crate::config::structure::{Structure, is_section, keys_named, unknown_key};

/// One key's value as a source. `config` creates the path to it, merges tables, and replaces anything else.
#[derive(Debug, Clone)]
struct Assignment {
    expression: String,
    value: Value,
}

impl Source for Assignment {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, Value>, ConfigError> {
        Ok(Map::from([(self.expression.clone(), self.value.clone())]))
    }
}

/// A key that exists.
pub struct Setting<'a> {
    key: Key,
    schema: &'a Json,
    /// The name of one entry, if `key` is a map. It may hold dots, so it cannot be part of a `config` path.
    entry: Option<String>,
}

pub struct UnknownKey {
    pub key: Key,
    pub problem: String,
}

impl Setting<'_> {
    /// Whether `text` is a plain word where keys are needed, as in `INFERTAP_LOG=debug`.
    pub fn is_section_given_word(&self, text: &str) -> bool {
        let is_yaml = text.trim_start().starts_with('{') || yaml::is_null(text.trim());
        matches!(Structure::of(self.schema), Structure::Section { shorthand: None }) && !is_yaml
    }

    fn whole_key(&self) -> Key {
        self.entry.as_ref().map_or_else(|| self.key.clone(), |name| self.key.child(name))
    }

    fn takes_scalar(&self) -> bool {
        let schema = match Structure::of(self.schema) {
            Structure::Map { value, .. } if self.entry.is_some() => value,
            _ => self.schema,
        };
        matches!(Structure::of(schema), Structure::Scalar)
    }
}

/// Sources are applied one at a time, not by `config::ConfigBuilder`: that drops the origins of the file's tables,
/// and a list index must be checked against what earlier sources left.
pub struct Tree<'a> {
    root: Value,
    schema: &'a Json,
    pub diagnostics: &'a Diagnostics,
}

impl<'a> Tree<'a> {
    pub fn new(mut root: Value, schema: &'a Json, diagnostics: &'a Diagnostics) -> Self {
        spell_out(&mut root, schema, &Key::default(), diagnostics);
        Self { root, schema, diagnostics }
    }

    pub fn into_value(self) -> Value {
        self.root
    }

    pub fn is_empty_list(&self, name: &str) -> bool {
        matches!(self.get(&Key::default().child(name)), ValueKind::Array(items) if items.is_empty())
    }

    /// The one key that `name` can stand for, if there is only one.
    pub fn only_key_named(&self, name: &str) -> Option<Key> {
        <[Key; 1]>::try_from(keys_named(self.schema, name)).ok().map(|[key]| key)
    }

    pub fn find(&self, path: &[&str]) -> Result<Setting<'a>, UnknownKey> {
        let mut key = Key::default();
        let mut schema = self.schema;
        for (depth, name) in path.iter().enumerate() {
            let unknown = |problem: String| UnknownKey { key: key.child(name), problem };
            match Structure::of(schema) {
                Structure::Section { .. } => {
                    let found = schema["properties"].get(*name);
                    schema = found.ok_or_else(|| unknown(unknown_key(self.schema, schema, name)))?;
                    key = key.child(name);
                }
                Structure::List { item } => {
                    let Ok(index) = name.parse() else {
                        return Err(unknown(format!("lacks an index; write `{}`", key.item(0).child(name))));
                    };
                    schema = item;
                    key = key.item(index);
                }
                Structure::Map { .. } => {
                    return Ok(Setting { key, schema, entry: Some(path[depth..].join(".")) });
                }
                Structure::Scalar => return Err(unknown(format!("is unknown; did you mean `{key}`?"))),
            }
        }
        Ok(Setting { key, schema, entry: None })
    }

    /// Sets a key that the program itself names.
    pub fn set(&mut self, dotted: &str, kind: impl Into<ValueKind>, origin: &str) {
        match self.find(&dotted.split('.').collect::<Vec<_>>()) {
            Ok(setting) => self.assign(&setting, Value::new(Some(&origin.to_owned()), kind), origin),
            Err(unknown) => self.diagnostics.error(&unknown.key, origin, unknown.problem),
        }
    }

    /// Sets a key from a flag's or a variable's text, in which quotes, `null`, `[...]` and `{...}` are YAML.
    pub fn set_from_text(&mut self, setting: &Setting<'_>, text: &str, origin: &str) {
        let text = text.trim();
        let is_quoted = ['"', '\''].into_iter().any(|quote| text.starts_with(quote) && text.ends_with(quote));
        let is_ipv6 = text.contains("]:") && !text.ends_with([']', '}']);
        let is_collection = !setting.takes_scalar() && text.starts_with(['[', '{']) && !is_ipv6;
        let is_null = !text.is_empty() && yaml::is_null(text);
        if is_quoted || is_collection || is_null {
            match yaml::parse(text, &|_| origin.to_owned(), &setting.whole_key(), self.diagnostics) {
                Ok(value) => self.assign(setting, value, origin),
                Err(error) => self.diagnostics.error(&setting.whole_key(), origin, error.problem),
            }
        } else {
            self.assign(setting, Value::new(Some(&origin.to_owned()), text), origin);
        }
    }

    fn assign(&mut self, setting: &Setting<'_>, mut value: Value, origin: &str) {
        if let Some(name) = &setting.entry {
            value = Value::new(Some(&origin.to_owned()), Map::from([(name.clone(), value)]));
        }
        spell_out(&mut value, setting.schema, &setting.key, self.diagnostics);
        if self.prepare_path(&setting.whole_key(), origin) {
            self.merge(&setting.key, value);
        }
    }

    /// Whether `target` may be set. `config` would fill a gap in a list with nils, and would replace a parent of
    /// the wrong structure, whose error would then go unreported.
    fn prepare_path(&mut self, target: &Key, origin: &str) -> bool {
        let mut parent = Key::default();
        let mut schema = self.schema;
        for step in target.steps() {
            match step {
                Step::Name(name) => {
                    if !matches!(self.get(&parent), ValueKind::Table(_) | ValueKind::Nil) {
                        return false;
                    }
                    schema = &schema["properties"][name];
                }
                Step::Index(index) => {
                    if matches!(self.get(&parent), ValueKind::Nil) {
                        self.merge(&parent, default_items(schema, origin));
                    }
                    let ValueKind::Array(items) = self.get(&parent) else { return false };
                    if *index > items.len() {
                        let problem = format!("leaves a gap in the list; the next index is {}", items.len());
                        self.diagnostics.error(target, origin, problem);
                        return false;
                    }
                    schema = &schema["items"];
                }
            }
            parent = parent.join(step.clone());
        }
        true
    }

    fn merge(&mut self, key: &Key, value: Value) {
        if let Err(error) = (Assignment { expression: key.to_expression(), value }).collect_to(&mut self.root)
        {
            self.diagnostics.other_error(error);
        }
    }

    /// Nil if the key is absent.
    fn get(&self, key: &Key) -> &ValueKind {
        let found = key.steps().iter().try_fold(&self.root, |parent, step| match (&parent.kind, step) {
            (ValueKind::Table(entries), Step::Name(name)) => entries.get(name),
            (ValueKind::Array(items), Step::Index(index)) => items.get(*index),
            _ => None,
        });
        found.map_or(&ValueKind::Nil, |value| &value.kind)
    }
}

/// What an index counts from when no source has set the list: the default target or exporter, or nothing.
fn default_items(list: &Json, origin: &str) -> Value {
    let count = if is_section(&list["items"]) { list["default"].as_array().map_or(0, Vec::len) } else { 0 };
    let item = Value::new(None, ValueKind::Table(Map::new()));
    Value::new(Some(&origin.to_owned()), vec![item; count])
}
