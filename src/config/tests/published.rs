//! The examples, the JSON Schema and the manual's tables. `INFERTAP_BLESS=1` rewrites the last two.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::*;
use crate::config::keys::ROOT;
use crate::config::kind::{Kind, Scalar, child};

const MARK: &str =
    "<!-- The tables below are generated: INFERTAP_BLESS=1 cargo test config::tests::published -->\n";

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn assert_current(path: &str, wanted: &str) {
    if std::env::var_os("INFERTAP_BLESS").is_some() {
        fs::write(in_project(path), wanted).unwrap();
    }
    let found = fs::read_to_string(in_project(path)).unwrap();
    assert!(found == wanted, "{path} is stale; run this test with INFERTAP_BLESS=1");
}

#[test]
fn the_json_schema_is_current() {
    assert_current("config/infertap.schema.json", &format!("{:#}\n", json_schema()));
}

#[test]
fn the_manual_is_current() {
    let manual = fs::read_to_string(in_project("docs/settings.md")).unwrap();
    let (prose, _) = manual.split_once(MARK).unwrap();
    let mut tables = Vec::new();
    tabulate(&ROOT, "", &reference::defaults(), &mut tables);
    assert_current("docs/settings.md", &format!("{prose}{MARK}{}", tables.concat()));
}

/// One table a section. Sections that several share are listed where they first come.
fn tabulate(kind: &Kind, path: &str, defaults: &Value, tables: &mut Vec<String>) {
    let section = match kind {
        Kind::List(item) => return tabulate(item, &child(path, "N"), &defaults[0], tables),
        Kind::Section(section) => section,
        Kind::Scalar(_) | Kind::Map(..) => return,
    };
    let title = match path {
        "" => "Top level".to_owned(),
        _ if path.ends_with(".tls") => "`tls` of a target, an exporter or `spans.forward`".to_owned(),
        _ => format!("`{path}`"),
    };
    let mut table = format!("\n### {title}\n\n| Key | Takes | Default | Meaning |\n|---|---|---|---|\n");
    for key in section.keys() {
        let default = match (&key.kind, &defaults[key.name]) {
            (Kind::Section(_), _) | (_, Value::Null) => String::new(),
            (Kind::List(Kind::Section(_)), _) => "one, all defaults".to_owned(),
            (_, value) => {
                format!("`{}`", value.to_string().replace("\":", ": ").replace(",\"", ", ").replace('"', ""))
            }
        };
        table += &format!("| `{}` | {} | {default} | {} |\n", key.name, takes(&key.kind), key.meaning);
    }
    if !tables.contains(&table) {
        tables.push(table);
    }
    section.keys().for_each(|key| tabulate(&key.kind, &child(path, key.name), &defaults[key.name], tables));
}

fn takes(kind: &Kind) -> String {
    let word = match kind {
        Kind::Scalar(Scalar::Choice(words)) => return format!("`{}`", words.join("`, `")),
        Kind::Section(_) => "section",
        Kind::List(_) => "list",
        Kind::Map(..) => "map",
        Kind::Scalar(Scalar::Switch) => "switch",
        Kind::Scalar(Scalar::Count { .. } | Scalar::Share) => "number",
        Kind::Scalar(Scalar::Size) => "size",
        Kind::Scalar(Scalar::Time { .. }) => "duration",
        Kind::Scalar(Scalar::Input | Scalar::Output) => "path",
        Kind::Scalar(Scalar::Listen) => "address",
        Kind::Scalar(Scalar::TargetUrl | Scalar::Endpoint) => "URL",
        Kind::Scalar(Scalar::Text | Scalar::Server | Scalar::Version | Scalar::HeaderValue) => "text",
    };
    word.to_owned()
}

#[test]
fn the_keys_and_the_fields_are_the_same() {
    fn compare(kind: &Kind, value: &Value) {
        match kind {
            Kind::List(item) => compare(item, &value[0]),
            Kind::Section(section) => {
                // `append_path` is spent in making the endpoint.
                let mut keys: Vec<_> =
                    section.keys().map(|key| key.name).filter(|name| *name != "append_path").collect();
                let mut fields: Vec<_> = value.as_object().unwrap().keys().collect();
                keys.sort();
                fields.sort();
                assert_eq!(fields, keys);
                section.keys().for_each(|key| compare(&key.kind, &value[key.name]));
            }
            Kind::Scalar(_) | Kind::Map(..) => {}
        }
    }
    compare(&ROOT, &serde_json::to_value(yaml("spans: {forward: 'c:1'}").settings()).unwrap());
}

#[test]
fn the_json_schema_is_closed_and_stands_alone() {
    let schema = json_schema();
    let text = schema.to_string();
    assert_eq!(
        text.matches("\"properties\":").count(),
        text.matches("\"additionalProperties\":false").count()
    );
    assert!(!text.contains("$ref"));
    let version = &schema["properties"]["targets"]["items"]["properties"]["version"];
    assert_eq!(version["type"], serde_json::json!(["string", "null"]));
}

#[test]
fn each_example_loads_also_with_its_options_switched_on() {
    for (server, port) in [("vllm", 8000), ("triton", 8002), ("jetstream", 9100), ("sglang", 30000)] {
        let text = fs::read_to_string(in_project(&format!("config/{server}.yaml"))).unwrap();
        let Loaded { settings, warnings } = yaml(&text).load().unwrap();
        assert_eq!(warnings, [""; 0]);
        assert_eq!(
            (settings.targets[0].server.as_deref(), settings.targets[0].url.port()),
            (Some(server), port)
        );

        // Prose has a space after its `#`; an option has none.
        let uncomment = |line: &str| {
            let is_option = line.trim_start().starts_with('#') && !line.trim_start().starts_with("# ");
            if is_option { line.replacen('#', "", 1) + "\n" } else { format!("{line}\n") }
        };
        let full = yaml(&text.lines().map(uncomment).collect::<String>()).var("OTLP_API_KEY", "k").settings();
        assert_ne!(full, settings);
    }
}
