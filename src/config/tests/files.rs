use std::time::Duration;

use super::*;

const YAML: &str = "\
targets:
  - url: http://gpu-1:8000/metrics
    version: 0.10
    attributes:
      rack: 7.50
scrape:
  interval: 2s
resource:
  service.name: Café 🚀
";

const TOML: &str = r#"
resource.service.name = "Café 🚀"
[[targets]]
url = "gpu-1:8000"
version = 0.10
attributes = { rack = 7.50 }
[scrape]
interval = "2s"
"#;

const JSON: &str = "{\n\t\"targets\":[{\"url\":\"http:\\/\\/gpu-1:8000\",\"version\":0.10,\
    \"attributes\":{\"rack\":7.50}}],\n\t\"scrape\":{\"interval\":\"2s\"},\n\t\
    \"resource\":{\"service.name\":\"Caf\\u00e9 \\ud83d\\ude80\"}\n}\n";

fn expected() -> Settings {
    let mut settings = Settings::default();
    settings.targets[0].url = "http://gpu-1:8000/metrics".parse().unwrap();
    settings.targets[0].version = Some("0.10".into());
    settings.targets[0].attributes.insert("rack".into(), "7.50".into());
    settings.scrape.interval = Duration::from_secs(2);
    settings.resource.insert("service.name".into(), "Café 🚀".into());
    settings
}

#[test]
fn every_format_keeps_scalars_as_typed_however_it_is_saved() {
    for (name, text) in [("s.yaml", YAML), ("s.YML", YAML), ("s", YAML), ("s.TOML", TOML), ("s.json", JSON)] {
        for saved in [
            text.to_owned(),
            format!("\u{feff}{text}"),
            text.replace('\n', "\r\n"),
            text.replacen('\n', "\r\n", 2),
            text.replace('\n', "  \n \n"),
            text.trim_end().to_owned(),
        ] {
            assert_eq!(file(name, &saved).settings(), expected(), "{name}: {saved:?}");
        }
    }
}

#[test]
fn document_markers_are_allowed_but_a_second_document_is_not() {
    assert_eq!(yaml(&format!("---\n{YAML}---\n")).settings(), expected());
    yaml("enabled: true\n---\nenabled: false\n").refused("s.yaml, line 3: a second document");
}

#[test]
fn empty_sections_and_values_leave_the_defaults() {
    let empty = "enabled:\ntargets:\nscrape:\nmetrics: {groups: , operation: ''}\nspans: {forward: {}}\n\
                 exporters:\nexport: {}\nresource:\nstate_dir: ''\nadmin:\n  listen:\n";
    assert_eq!(yaml(empty).settings(), Settings::default());
    yaml("# nothing yet\n").warned("s.yaml: is empty");
}

#[test]
fn anchors_and_merge_keys_share_settings() {
    let targets =
        yaml("targets:\n- &a {url: 'a:1', model: m, server: vllm}\n- {url: 'b:1', <<: *a, model: n}")
            .settings()
            .targets;
    assert_eq!((targets[1].url.host(), targets[1].server.as_deref()), ("b", Some("vllm")));
    assert_eq!(targets[1].model.as_deref(), Some("n"));
}

#[test]
fn variables_fill_values_without_changing_their_structure() {
    let given = yaml(
        "targets: ${URLS}\nscrape:\n  interval: ${UNSET:-250ms}\n  timeout: ${EMPTY:-7s}\nresource:\n  \
         a: ${ODD}/${env:POD}\n  b: $${POD} costs $5$$\n# ${IN_A_COMMENT}\n",
    );
    let settings =
        given.var("URLS", "a:1,b:2").var("EMPTY", "").var("ODD", "x: [\"${POD}").var("POD", "p").settings();
    assert_eq!(settings.targets.len(), 2);
    assert_eq!((settings.scrape.interval.as_millis(), settings.scrape.timeout.as_secs()), (250, 7));
    assert_eq!(settings.resource["a"], "x: [\"${POD}/p");
    assert_eq!(settings.resource["b"], "${POD} costs $5$$");
}

#[test]
fn a_variable_that_cannot_be_filled_is_one_error() {
    yaml("spans:\n  forward: ${TRACES}")
        .refused("spans.forward (s.yaml, line 2): the variable TRACES is not set");
    for malformed in ["${DIR", "${}", "${A B}", "${A:-${B}}"] {
        yaml(&format!("state_dir: {malformed}")).refused("malformed");
    }
}

#[test]
fn all_errors_come_together_with_key_source_and_remedy() {
    let given = yaml("scrape:\n  intervall: 1s\n  timeout: 5\nexporters:\n  - protocol: udp\n")
        .var("INFERTAP_ENABLED", "perhaps")
        .set("limits.max_labels=0");
    assert_eq!(
        given.errors(),
        [
            "scrape.intervall (s.yaml, line 2): is unknown; did you mean `interval`?",
            "scrape.timeout (s.yaml, line 3): `5` has no unit; write 5s or 5ms",
            "exporters.0.protocol (s.yaml, line 5): `udp` is not a choice; write one of http/protobuf, grpc, http/json, stdout",
            "enabled (INFERTAP_ENABLED): `perhaps` is not valid; write true or false",
            "limits.max_labels (--set): `0` is not valid; write a whole number from 1 to 1000000000",
        ]
    );
}

#[test]
fn a_misplaced_or_repeated_key_is_named() {
    yaml("scrape:\nidle_interval: 1s").refused("`scrape.idle_interval`");
    file("s.toml", "[scrape]\n\ntimout = '1s'")
        .refused("(s.toml, line 3): is unknown; did you mean `timeout`?");
    yaml("enabled: true\nenabled: false").refused("enabled (s.yaml, line 2): is set twice");
    yaml("exporters: [{headers: {A: x, a: y}}]").refused("headers.a (s.yaml, line 1): is set twice");
}

#[test]
fn a_value_of_the_wrong_shape_is_refused() {
    yaml("scrape:\n  interval:\u{a0}2s").refused("scrape (s.yaml, line 1): is a section");
    yaml("resource:\n  team:\u{a0}ml").refused("takes names with values");
    yaml("metrics: {exclude: {a: b}}").refused("takes a list");
    yaml("state_dir: [a]").refused("takes one value");
    yaml("state_dir: !data").refused("put the value in quotes");
    yaml("scrape: 5s").set("scrape.interval=1s").refused("is a section");
}

#[test]
fn an_unreadable_file_is_named_with_the_cause() {
    yaml("scrape:\n\tinterval: 1s").refused("s.yaml, line 2");
    file("s.toml", "[scrape]\ninterval = 1s").refused("s.toml, line 2");
    file("s.json", "{\"enabled\": true,\n\"scrape\": {").refused("s.json, line");
    yaml("```yaml\nenabled: true\n```").refused("remove the code fence");
    yaml("enabled:\u{a0}true\nlog: {}").refused("no-break spaces");
    file("s.json", "// mine\n{\n\"enabled\": true}").refused("in place of //");
    file("s.conf", "enabled = true").refused("*.toml");
    file("s.yaml", b"\xff\xfee\0n\0").refused("save it as UTF-8");
    file("s.yaml", "#".repeat(5 << 20)).refused("larger than 4MiB");
    nothing().flag("--config", "/no/such.yaml").refused("/no/such.yaml: cannot be read");
}

#[test]
fn nesting_and_aliases_are_capped() {
    yaml(&format!("resource: {}{}", "[".repeat(200), "]".repeat(200))).refused("nested deeper");
    file("s.toml", format!("resource{} = 1", ".a".repeat(50_000))).refused("s.toml");
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    yaml(&format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>())).refused("aliases expand");
    yaml("resource: &a {b: *a}").refused("s.yaml, line 1");
}

#[test]
fn a_damaged_file_gives_printable_errors_or_settings_that_print_back() {
    let mut random = fastrand::Rng::with_seed(7);
    let (mut loaded, mut refused) = (0, 0);
    for _ in 0..900 {
        let (name, text) = [("s.yaml", YAML), ("s.toml", TOML), ("s.json", JSON)][random.usize(..3)];
        let mut characters: Vec<char> = text.chars().collect();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(..characters.len());
            characters[at] =
                random.choice(":-[]{}&*!|>'\"#%@$?,. \n\t\u{1b}é0a".chars().collect::<Vec<_>>()).unwrap();
        }
        let damaged: String = characters.into_iter().collect();
        match file(name, &damaged).load() {
            Ok(Loaded { settings, .. }) => {
                let printed = settings.to_canonical_yaml();
                assert_eq!(yaml(&printed).settings().to_canonical_yaml(), printed, "{damaged}");
                loaded += 1;
            }
            Err(errors) => {
                assert!(
                    errors.iter().all(|line| line.contains(name) && !line.contains('\u{1b}')),
                    "{errors:?}"
                );
                refused += 1;
            }
        }
    }
    assert!(loaded > 20 && refused > 20, "{loaded} loaded, {refused} refused");
}

#[test]
fn a_file_of_countless_values_is_refused_before_they_are_built() {
    let list = "1,".repeat(1_900_000);
    let keys = |count: usize| (0..count).map(|n| format!("k{n}: 1\n")).collect::<String>();
    for given in [
        file("s.toml", format!("targets = [{list}]")),
        file("s.toml", format!("targets = '{list}'")),
        yaml(&format!("targets: [{}]", &list[..400_000])),
        yaml(&format!("targets: '{list}'")),
        yaml(&keys(300_000)),
    ] {
        given.refused("more than 100000 keys and values");
    }
    let errors = yaml(&keys(1000)).errors();
    assert_eq!((errors.len(), errors[100].as_str()), (101, "and 900 more errors"));
}
