//! Spells out the short ways to write a list, a map or a section, so that sources merge key by key.

use config::{Map, Value, ValueKind};
use serde_json::Value as Json;

use crate::config::diagnostics::Diagnostics;
use crate::config::key::Key;
use crate::config::structure::{Names, Structure, is_section};

/// What fits no shorthand is left for `validate`.
pub fn spell_out(value: &mut Value, schema: &Json, key: &Key, diagnostics: &Diagnostics) {
    let structure = Structure::of(schema);
    if let Some(kind) = long_form(value, structure) {
        value.kind = kind;
    }
    match (&mut value.kind, structure) {
        (ValueKind::Array(items), Structure::List { item: schema }) => {
            for (index, item) in items.iter_mut().enumerate() {
                spell_out(item, schema, &key.item(index), diagnostics);
            }
        }
        (ValueKind::Table(entries), Structure::Section { .. }) => {
            for (name, entry) in entries {
                if let Some(schema) = schema["properties"].get(name) {
                    spell_out(entry, schema, &key.child(name), diagnostics);
                }
            }
        }
        (ValueKind::Table(entries), Structure::Map { names, value: schema }) => {
            for (name, mut entry) in canonical_names(std::mem::take(entries), names) {
                spell_out(&mut entry, schema, &key.child(&name), diagnostics);
                insert_once(entries, name, entry, key, diagnostics);
            }
        }
        _ => {}
    }
}

fn long_form(value: &Value, structure: Structure<'_>) -> Option<ValueKind> {
    let origin = value.origin().map(str::to_owned);
    let text_value = |text: &str| Value::new(origin.as_ref(), text);
    match (&value.kind, structure) {
        (_, Structure::Scalar) => None,
        (ValueKind::String(text), _) if text.trim().is_empty() => Some(ValueKind::Nil),
        // `a, b`
        (ValueKind::String(text), Structure::List { .. }) => {
            Some(ValueKind::Array(split_at_commas(text).map(text_value).collect()))
        }
        // One section in place of a list of them.
        (ValueKind::Table(_), Structure::List { item }) if is_section(item) => {
            Some(ValueKind::Array(vec![value.clone()]))
        }
        // A URL in place of a target.
        (ValueKind::String(text), Structure::Section { shorthand: Some(name) }) => {
            Some(ValueKind::Table(Map::from([(name.to_owned(), text_value(text))])))
        }
        // `a=1, b=2`. The last of a name wins.
        (ValueKind::String(text), Structure::Map { .. }) => {
            let mut entries = Map::new();
            for pair in split_at_commas(text) {
                let (name, text) = pair.split_once('=')?;
                entries.insert(name.trim().to_owned(), text_value(text.trim()));
            }
            Some(ValueKind::Table(entries))
        }
        _ => None,
    }
}

pub fn split_at_commas(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Trims a map's names, and puts them in lower case where case does not count. TOML reads `service.name = "x"`
/// as a table within a table; here it becomes one name again.
fn canonical_names(entries: Map<String, Value>, names: Names) -> Vec<(String, Value)> {
    let mut canonical = Vec::with_capacity(entries.len());
    for (name, entry) in entries {
        let name = name.trim();
        if names != Names::AsTyped {
            canonical.push((name.to_lowercase(), entry));
        } else if let ValueKind::Table(inner) = entry.kind {
            for (tail, entry) in canonical_names(inner, names) {
                canonical.push((format!("{name}.{tail}"), entry));
            }
        } else {
            canonical.push((name.to_owned(), entry));
        }
    }
    canonical
}

/// Adds an entry to the table at `key`, and reports a name that is already there.
pub fn insert_once(
    entries: &mut Map<String, Value>,
    name: String,
    entry: Value,
    key: &Key,
    diagnostics: &Diagnostics,
) {
    if entries.contains_key(&name) {
        diagnostics.error(&key.child(&name), entry.origin().unwrap_or_default(), "is set twice; keep one");
    } else {
        entries.insert(name, entry);
    }
}
