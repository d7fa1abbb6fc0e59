//! The keys of the settings and of the Helm chart's values.

use serde_json::Value;

use super::{Lines, assert_still_offered, key_paths, walk};
use crate::support::run;

#[test]
fn settings_and_their_defaults() {
    let defaults: Value = serde_saphyr::from_str(&run(&["config", "print"]).stdout).unwrap();
    let mut offered = Lines::new();
    walk("", &defaults, &mut |path, value| {
        let is_leaf = match value {
            Value::Object(entries) => entries.is_empty(),
            Value::Array(items) => items.is_empty(),
            _ => true,
        };
        if is_leaf {
            offered.insert(format!("{path} = {value}"));
        }
    });
    assert_still_offered("settings", &offered);
}

#[test]
fn helm_values() {
    let values = include_str!("../../../helm/infertap/values.yaml");
    assert_still_offered("helm-values", &key_paths(&serde_saphyr::from_str(values).unwrap()));
}
