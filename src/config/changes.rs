//! What differs between two sets of settings, for the log of a reload.

use serde_json::Value;

use super::key::Key;
use super::settings::{Access, Settings};
use super::url::Url;

impl Settings {
    /// A phrase for each key that differs from `old`. Values are as `config print` shows them, so no secret is.
    pub fn changes_from(&self, old: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        compare(&Key::default(), &old.as_written(), &self.as_written(), &mut changes);
        changes.extend(hidden_changes(old, self).iter().map(|key| format!("{key} has a new secret")));
        if changes.is_empty() && self != old {
            changes.push("a URL has a new secret".to_owned());
        }
        changes
    }
}

fn compare(key: &Key, old: &Value, new: &Value, changes: &mut Vec<String>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(old_keys), Value::Object(new_keys)) => {
            let removed = old_keys.keys().filter(|name| !new_keys.contains_key(*name));
            for name in new_keys.keys().chain(removed) {
                compare(&key.child(name), &old[name], &new[name], changes);
            }
        }
        (Value::Array(old_items), Value::Array(new_items)) if old[0].is_object() || new[0].is_object() => {
            for index in 0..old_items.len().max(new_items.len()) {
                compare(&key.item(index), &old[index], &new[index], changes);
            }
        }
        _ => changes.push(format!("{key} {} -> {}", shown(old), shown(new))),
    }
}

/// A whole target, exporter or objective goes by its address or name.
fn shown(value: &Value) -> String {
    match value {
        Value::Null => "none".to_owned(),
        Value::String(text) => text.clone(),
        _ => {
            ["url", "endpoint", "name"].iter().find_map(|key| value.get(key)).map_or(value.to_string(), shown)
        }
    }
}

/// The URLs and headers that print as before and are not what they were.
fn hidden_changes(old: &Settings, new: &Settings) -> Vec<Key> {
    let mut keys = Vec::new();
    let mut check = |key: Key, url_key: &str, old: (&Url, &Access), new: (&Url, &Access)| {
        let ((old_url, old_access), (url, access)) = (old, new);
        if old_url != url && format!("{old_url:#}") == format!("{url:#}") {
            keys.push(key.child(url_key));
        }
        for (name, value) in &access.headers {
            if old_access.headers.get(name).is_some_and(|old_value| old_value != value) {
                keys.push(key.child("headers").child(name));
            }
        }
    };
    let root = Key::default();
    for (index, (old, new)) in old.targets.iter().zip(&new.targets).enumerate() {
        check(root.child("targets").item(index), "url", (&old.url, &old.access), (&new.url, &new.access));
    }
    let exporters = old.exporters.iter().zip(&new.exporters).enumerate();
    let exporters = exporters
        .map(|(index, (old, new))| (root.child("exporters").item(index), &old.destination, &new.destination));
    let forward = old.spans.forward.as_ref().zip(new.spans.forward.as_ref());
    let forward = forward.map(|(old, new)| (root.child("spans").child("forward"), old, new));
    for (key, old, new) in exporters.chain(forward) {
        check(key, "endpoint", (&old.endpoint, &old.access), (&new.endpoint, &new.access));
    }
    keys
}
