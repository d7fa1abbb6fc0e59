//! What each key takes, read from the JSON Schema that `schemars` derives from the settings.
//!
//! That schema has two keywords of our own. `x-shorthand` on a section names the key that a bare string stands
//! for. `x-names` on a map is `lowercase` or `headers`; without it, names are kept as typed.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value as Json;

use super::key::Key;
use crate::model::text::nearest;

pub fn schema_of<T: JsonSchema>() -> Json {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    T::json_schema(&mut settings.into_generator()).to_value()
}

#[derive(Clone, Copy)]
pub enum Structure<'a> {
    Scalar,
    List {
        item: &'a Json,
    },
    /// The user chooses the names.
    Map {
        names: Names,
        value: &'a Json,
    },
    Section {
        shorthand: Option<&'a str>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Names {
    AsTyped,
    Lowercase,
    Headers,
}

impl<'a> Structure<'a> {
    pub fn of(schema: &'a Json) -> Self {
        if let Some(item) = schema.get("items") {
            Self::List { item }
        } else if let Some(value) = schema.get("additionalProperties") {
            let names = match schema["x-names"].as_str() {
                Some("lowercase") => Names::Lowercase,
                Some("headers") => Names::Headers,
                _ => Names::AsTyped,
            };
            Self::Map { names, value }
        } else if has_type(schema, "object") {
            Self::Section { shorthand: schema["x-shorthand"].as_str() }
        } else {
            Self::Scalar
        }
    }
}

pub fn is_section(schema: &Json) -> bool {
    matches!(Structure::of(schema), Structure::Section { .. })
}

pub fn has_type(schema: &Json, name: &str) -> bool {
    match &schema["type"] {
        Json::Array(types) => types.iter().any(|one| one == name),
        one => one == name,
    }
}

/// A section's keys, each with its schema.
pub fn keys(section: &Json) -> impl Iterator<Item = (&str, &Json)> {
    section["properties"].as_object().into_iter().flatten().map(|(name, schema)| (name.as_str(), schema))
}

/// The words of an enum, and none for any other type. `schemars` nests those of documented variants.
pub fn choices(schema: &Json) -> Vec<&str> {
    let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    let own = list("enum").chain(schema.get("const")).filter_map(Json::as_str);
    own.chain(list("oneOf").chain(list("anyOf")).flat_map(choices)).collect()
}

/// The message for a key that `section` lacks. It suggests the nearest key, and other sections that have this one.
pub fn unknown_key(root: &Json, section: &Json, name: &str) -> String {
    let guess = nearest(name, keys(section).map(|(name, _)| name)).unwrap_or_default();
    let mut elsewhere = Vec::new();
    find_keys_named(name, root, &Key::default(), &mut elsewhere);
    if elsewhere.is_empty() {
        format!("is unknown; did you mean `{guess}`?")
    } else {
        format!("is unknown here; did you mean `{guess}`, or to nest it as {}?", elsewhere.join(" or "))
    }
}

fn find_keys_named(wanted: &str, schema: &Json, parent: &Key, found: &mut Vec<String>) {
    if let Structure::List { item } = Structure::of(schema) {
        find_keys_named(wanted, item, &parent.item(0), found);
    }
    for (name, schema) in keys(schema) {
        let key = parent.child(name);
        if name == wanted || key.to_string() == wanted {
            found.push(format!("`{key}`"));
        }
        find_keys_named(wanted, schema, &key, found);
    }
}
