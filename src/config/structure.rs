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

/// The message for a key that `section` lacks. It suggests the key that a typo is near, and keys of that name in
/// other sections. With neither, it lists the section's keys.
pub fn unknown_key(root: &Json, section: &Json, name: &str) -> String {
    let own_keys = || keys(section).map(|(name, _)| name);
    let elsewhere: Vec<String> = keys_named(root, name).iter().map(|key| format!("`{key}`")).collect();
    match (nearest(name, own_keys()), elsewhere.join(" or ").as_str()) {
        (None, "") => format!("is unknown; the keys here are {}", Vec::from_iter(own_keys()).join(", ")),
        (Some(near), "") => format!("is unknown; did you mean `{near}`?"),
        (None, nested) => format!("is unknown here; did you mean to nest it as {nested}?"),
        (Some(near), nested) => format!("is unknown here; did you mean `{near}`, or to nest it as {nested}?"),
    }
}

/// The keys whose path ends in `name`, in which `_` may stand for a dot: `scrape_interval` is `scrape.interval`.
pub fn keys_named(root: &Json, name: &str) -> Vec<Key> {
    let name = name.replace('.', "_");
    let is_named = |key: &Key| {
        let path = key.to_string();
        let mut starts = path.match_indices('.').map(|(dot, _)| dot + 1).chain([0]);
        starts.any(|start| path[start..].replace('.', "_") == name)
    };
    all_keys(root, &Key::default()).into_iter().filter(is_named).collect()
}

/// Of a list, it gives the first item's keys.
fn all_keys(schema: &Json, parent: &Key) -> Vec<Key> {
    if let Structure::List { item } = Structure::of(schema) {
        return all_keys(item, &parent.item(0));
    }
    let with_descendants = keys(schema).flat_map(|(name, schema)| {
        let key = parent.child(name);
        let descendants = all_keys(schema, &key);
        [key].into_iter().chain(descendants)
    });
    with_descendants.collect()
}
