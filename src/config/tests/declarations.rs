//! A declaration is all that a setting needs: sources, checks and the JSON Schema follow from it.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smart_default::SmartDefault;

use super::*;
use crate::config::diagnostics::Diagnostics;
use crate::config::notation::{Auto, Endpoint, Notation, Size, Timeout};
use crate::config::publish::widen;
use crate::config::structure::schema_of;
use crate::config::validate::{validate, without_nils};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Sample {
    #[serde(with = "Auto::<Size>")]
    memory: Option<usize>,
    bounds: BTreeMap<String, Vec<f64>>,
    goals: Vec<Goal>,
    login: Option<Login>,
    marker: Option<Marker>,
    side: Option<Side>,
}

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Goal {
    #[default(vec!["*".to_owned()])]
    models: Vec<String>,
    #[serde(with = "Option::<Timeout>")]
    limit: Option<Duration>,
}

/// Without `#[serde(default)]` its keys are required.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Login {
    #[serde(with = "Endpoint")]
    url: Url,
    user: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Marker {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Side {
    Left,
    /// A variant with a doc comment has a schema of its own.
    Right,
}

fn load_sample(assignments: &[&str]) -> Result<serde_json::Value, Vec<String>> {
    let set = assignments.iter().map(|assignment| assignment.to_string()).collect();
    let overrides = Overrides { set, ..Overrides::default() };
    let schema = schema_of::<Sample>();
    let diagnostics = Diagnostics::default();
    let mut tree = sources::merge(&schema, &overrides, &Environment::default(), &diagnostics);
    validate::<Sample>(&mut tree, &schema, &diagnostics);
    if diagnostics.has_errors() {
        return Err(diagnostics.into_errors().0);
    }
    Ok(json!(without_nils(&tree).try_deserialize::<Sample>().unwrap()))
}

#[test]
fn optional_sections_lists_of_sections_and_maps_of_lists_load() {
    let loaded = load_sample(&[
        "memory=2048KiB",
        "bounds.a.b=[0.5, 1]",
        "bounds.c=2,3",
        "goals.0.limit=0.5s",
        "login={url: 'h:1', user: 007}",
        "marker={}",
        "side=RIGHT",
    ]);
    let expected = json!({
        "memory": "2MiB",
        "bounds": {"a.b": [0.5, 1.0], "c": [2.0, 3.0]},
        "goals": [{"models": ["*"], "limit": "500ms"}],
        "login": {"url": "http://h:1", "user": "007"},
        "marker": {},
        "side": "right",
    });
    assert_eq!(loaded.unwrap(), expected);
    assert_eq!(load_sample(&["memory=Auto"]).unwrap(), json!(Sample::default()));
}

#[test]
fn their_errors_come_together() {
    let errors =
        load_sample(&["memory=lots", "bounds.a=[1, x]", "goals.0.limit=5", "login.url=h:0", "side=up"]);
    assert_eq!(
        errors.unwrap_err(),
        [
            "memory (--set): `lots` is not valid; write a size from 1B to 1TiB, such as 500kB or 16MiB",
            "bounds.a.1 (--set): `x` is not valid; write a number, such as 0.5",
            "goals.0.limit (--set): `5` has no unit; write 5s or 5ms",
            "login.url (--set): has port 0; write the port that the server listens on",
            "login.user (--set): is missing; set it, or remove its section",
            "side (--set): `up` is not a choice; write one of left, right",
        ]
    );
}

#[test]
fn their_json_schema_takes_what_they_take() {
    let keys = &widen(&schema_of::<Sample>())["properties"];
    assert!(keys["memory"]["pattern"].as_str().unwrap().contains("|[aA][uU][tT][oO])"));
    assert_eq!(keys["bounds"]["additionalProperties"]["items"]["type"], json!(["number", "string", "null"]));
    assert_eq!(keys["side"]["examples"], json!(["left", "right"]));
}
