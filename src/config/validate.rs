//! Checks each merged value against what its key takes, and reports every error. `serde` alone would stop at the
//! first, and would not know the value's origin.

use std::path::Path;

use config::{ConfigError, Map, Value, ValueKind};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::diagnostics::{Diagnostics, InvalidValue};
use super::files::looks_like_path;
use super::key::{Key, Step};
use super::notation::{self, HEADER_VALUE, INPUT_PATH, MAX_COUNT, URL};
use super::structure::{self, Names, Structure, has_type};
use super::url::HIDDEN;

/// Leaves in `tree` what `T` can take. Whatever is empty, unknown or refused becomes nil, and keeps its origin.
pub fn validate<T: DeserializeOwned>(tree: &mut Value, schema: &Json, diagnostics: &Diagnostics) {
    let deserialize = |document: Value| document.try_deserialize::<T>().map(drop);
    Validator { root: schema, deserialize, diagnostics }.check(tree, schema, &Key::default());
}

/// A copy of a validated tree for `serde`, which gives a default only to what is absent.
pub fn without_nils(value: &Value) -> Value {
    let kind = match &value.kind {
        ValueKind::Array(items) => {
            ValueKind::Array(items.iter().filter(|item| !is_nil(item)).map(without_nils).collect())
        }
        ValueKind::Table(entries) => {
            let present = entries.iter().filter(|(_, entry)| !is_nil(entry));
            ValueKind::Table(present.map(|(name, entry)| (name.clone(), without_nils(entry))).collect())
        }
        scalar => scalar.clone(),
    };
    Value::new(None, kind)
}

pub fn is_nil(value: &Value) -> bool {
    matches!(value.kind, ValueKind::Nil)
}

/// Where `value` was set. A table that `config` made while merging has no origin, so its first entry's is used.
pub fn origin_of(value: &Value) -> &str {
    let first_child = match &value.kind {
        ValueKind::Table(entries) => entries.values().next(),
        ValueKind::Array(items) => items.first(),
        _ => None,
    };
    value.origin().or_else(|| first_child.map(origin_of)).unwrap_or("a flag or variable")
}

struct Validator<'a> {
    root: &'a Json,
    deserialize: fn(Value) -> Result<(), ConfigError>,
    diagnostics: &'a Diagnostics,
}

impl Validator<'_> {
    fn check(&self, value: &mut Value, schema: &Json, key: &Key) {
        let origin = origin_of(value).to_owned();
        match (&mut value.kind, Structure::of(schema)) {
            (ValueKind::Nil, _) => {}
            (ValueKind::String(text), Structure::Scalar) => {
                let text = text.trim();
                self.warn_if_suspect(text, schema, key, &origin);
                match self.read_scalar(text, schema, key) {
                    Ok(kind) => value.kind = kind,
                    Err(problem) => self.refuse(value, key, &problem.to_string()),
                }
            }
            (ValueKind::Array(items), Structure::List { item: schema }) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.check(item, schema, &key.item(index));
                }
            }
            (ValueKind::Table(entries), Structure::Map { names, value: schema }) => {
                for (name, entry) in entries {
                    match check_name(name, names) {
                        Ok(()) => self.check(entry, schema, &key.child(name)),
                        Err(problem) => self.refuse(entry, key, &problem.to_string()),
                    }
                }
            }
            (ValueKind::Table(entries), Structure::Section { .. }) => {
                self.check_section(entries, schema, key, &origin);
            }
            _ => self.refuse(value, key, &expected_structure(schema)),
        }
    }

    fn check_section(&self, entries: &mut Map<String, Value>, section: &Json, key: &Key, origin: &str) {
        for (name, entry) in entries.iter_mut() {
            match section["properties"].get(name) {
                Some(schema) => self.check(entry, schema, &key.child(name)),
                // How a JSON file names its schema to an editor.
                None if name == "$schema" => entry.kind = ValueKind::Nil,
                None if self.diagnostics.is_full() => self.refuse(entry, &key.child(name), "is unknown"),
                None => {
                    self.refuse(entry, &key.child(name), &structure::unknown_key(self.root, section, name))
                }
            }
        }
        for name in section["required"].as_array().into_iter().flatten().filter_map(Json::as_str) {
            let key = key.child(name);
            if entries.get(name).is_none_or(is_nil) && !self.diagnostics.is_refused(&key) {
                self.diagnostics.error(&key, origin, "is missing; set it, or remove its section");
            }
        }
    }

    fn refuse(&self, value: &mut Value, key: &Key, problem: &str) {
        let origin = origin_of(value).to_owned();
        self.diagnostics.error(key, &origin, problem);
        *value = Value::new(Some(&origin), ValueKind::Nil);
    }

    /// Switches, numbers and enums are converted here. Other text is left for its `Notation`.
    fn read_scalar(&self, text: &str, schema: &Json, key: &Key) -> Result<ValueKind, InvalidValue> {
        // An empty URL is an error: the default would send data somewhere that was not meant.
        if text.is_empty() && schema["format"] != URL {
            return Ok(ValueKind::Nil);
        }
        if schema["format"] == HEADER_VALUE {
            notation::check_header_value(text)?;
            return Ok(text.into());
        }
        let choices = structure::choices(schema);
        let has_own_syntax = schema.get("pattern").is_some();
        let kind = if choices.contains(&"none") && notation::parse_switch(text) == Some(false) {
            "none".into()
        } else if !choices.is_empty() {
            notation::choose(text, &choices)?.into()
        } else if has_type(schema, "boolean") && !has_own_syntax {
            notation::parse_switch(text).ok_or_else(|| InvalidValue::expected(text, "true or false"))?.into()
        } else if has_type(schema, "integer") && !has_own_syntax {
            read_whole_number(text, schema)?.into()
        } else if has_type(schema, "number") && !has_own_syntax {
            read_number(text)?.into()
        } else {
            ValueKind::from(text)
        };
        self.deserialize_alone(kind.clone(), key)?;
        Ok(kind)
    }

    /// Gives `serde` a document that holds this one value, so that the field's own type judges it.
    fn deserialize_alone(&self, kind: ValueKind, key: &Key) -> Result<(), InvalidValue> {
        let mut document = Value::new(None, kind);
        for step in key.steps().iter().rev() {
            document = match step {
                Step::Name(name) => Value::new(None, Map::from([(name.clone(), document)])),
                Step::Index(_) => Value::new(None, vec![document]),
            };
        }
        match (self.deserialize)(document) {
            // A required key beside this one is not in the document.
            Ok(()) | Err(ConfigError::NotFound(_)) => Ok(()),
            Err(ConfigError::At { error, .. }) => Err(InvalidValue::new(error.to_string())),
            Err(error) => Err(InvalidValue::new(error.to_string())),
        }
    }

    fn warn_if_suspect(&self, text: &str, schema: &Json, key: &Key, origin: &str) {
        match schema["format"].as_str() {
            Some(INPUT_PATH) if !text.is_empty() && !Path::new(text).exists() => {
                // A token pasted in place of its file's name must not be repeated.
                let name = if looks_like_path(text) { text } else { "the path" };
                let problem = format!("{name} does not exist; create it before it is needed");
                self.diagnostics.warn(key, origin, problem);
            }
            Some(HEADER_VALUE | URL) if text.contains(HIDDEN) => {
                self.diagnostics.warn(key, origin, "has the *** of `config print`; put the secret back");
            }
            _ => {}
        }
    }
}

fn read_whole_number(text: &str, schema: &Json) -> Result<u64, InvalidValue> {
    let minimum = schema["minimum"].as_u64().unwrap_or(0);
    let maximum = schema["maximum"].as_u64().unwrap_or(MAX_COUNT);
    match notation::parse_whole_number(text) {
        Some(number) if (minimum..=maximum).contains(&number) => Ok(number),
        _ => Err(InvalidValue::expected(text, &format!("a whole number from {minimum} to {maximum}"))),
    }
}

fn read_number(text: &str) -> Result<f64, InvalidValue> {
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(number),
        _ => Err(InvalidValue::expected(text, "a number, such as 0.5")),
    }
}

fn check_name(name: &str, names: Names) -> Result<(), InvalidValue> {
    if names == Names::Headers {
        notation::check_header_name(name)
    } else if name.is_empty() {
        Err(InvalidValue::new("a name is empty; write one, or remove the entry"))
    } else {
        Ok(())
    }
}

fn expected_structure(schema: &Json) -> String {
    match Structure::of(schema) {
        Structure::Scalar => "takes one value; write it alone, in quotes if it begins with `[` or `{`".into(),
        Structure::List { .. } => "takes a list; write it like [a, b]".into(),
        Structure::Map { .. } => "takes names with values; write it like {name: value}".into(),
        Structure::Section { .. } => {
            let names: Vec<_> = structure::keys(schema).map(|(name, _)| name).collect();
            format!("is a section; write its keys ({}) under it as `key: value`", names.join(", "))
        }
    }
}
