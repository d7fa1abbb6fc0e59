use super::*;

const SECRET: &str = "hunter2";

#[test]
fn effective_settings_never_show_a_secret() {
    let given = yaml(
        "
targets: [{url: 'https://user:hunter2@a.test/m?format=prometheus&k=hunter2&hunter2==', headers: {x: hunter2}}]
spans: {forward: {endpoint: 'https://hunter2@b.test', headers: {x: hunter2}}}
exporters: ['https://user:p@hunter2@c.test?key=hunter2#hunter2']
",
    );
    let Loaded { settings, warnings } =
        given.var("OTEL_EXPORTER_OTLP_HEADERS", "key=hunter2").load().unwrap();
    let url = &settings.targets[0].url;
    assert_eq!(url.to_string(), "https://a.test/m?format=prometheus&k=***&***");
    assert_eq!(url.expose().to_string().matches(SECRET).count(), 3);
    let printed = settings.to_canonical_yaml();
    let shown = format!("{settings:#?} {} {printed} {warnings:?}", serde_json::to_string(&settings).unwrap());
    assert!(!shown.contains(SECRET), "{shown}");
    let reloaded = yaml(&printed).load().unwrap();
    assert_eq!(reloaded.settings.to_canonical_yaml(), printed);
    assert_eq!(reloaded.warnings.iter().filter(|line| line.contains("put the secret back")).count(), 6);
}

#[test]
fn a_typo_next_to_a_secret_does_not_repeat_it() {
    for given in [
        nothing().flag("--target", "ftp://user:hunter2@h"),
        nothing().flag("--target", "http://user:12/hunter2@h"),
        nothing().flag("--target", "http://user:hunter2"),
        nothing().flag("--target", "u:hunter2@h").flag("--target", "u:hunter2@h"),
        nothing().flag("--otlp-protocol", "http://u:hunter2@h"),
        nothing().set("exporters.0.headers.key:hunter2"),
        nothing().set("exporters.0.headers.key: hunter2=="),
        nothing().set("exporters.0.header.key=hunter2"),
        nothing().set("exporters.0.headers={key: *hunter2}"),
        nothing().set("exporters.0.bearer_token_file=hunter2"),
        nothing().var("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: Bearer hunter2"),
        nothing().var("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: Basic hunter2=="),
        nothing().var("INFERTAP_TOKEN", SECRET),
        yaml("exporters: [{headers: {key=hunter2}}]"),
        yaml("exporters: [{headers: 'key: hunter2'}]"),
        yaml("exporters: [{headers: {key: \"hunter2\\nx\"}}]"),
        yaml("exporters: [{headers: {key: '${hunter2'}}]"),
        yaml("exporters: [{headers: {key: !hunter2!x y}}]"),
        yaml("exporters: [{endpoint:http://u:hunter2@h}]"),
        yaml("exporters:\n- headers:\n    key: \"hunter2\n"),
        file("s.toml", "[[exporters]]\nheaders = { key = hunter2 }"),
    ] {
        let messages = given.load().map_or_else(|errors| errors, |loaded| loaded.warnings);
        assert!(!messages.is_empty() && !messages.concat().contains(SECRET), "{messages:?}");
    }
}

#[test]
fn flags_do_not_show_their_secrets() {
    let overrides =
        Overrides { set: vec![format!("a={SECRET}")], target: vec![SECRET.into()], ..Overrides::default() };
    assert!(!format!("{overrides:?}").contains(SECRET));
}

#[test]
fn a_password_that_changes_case_is_a_change() {
    assert_ne!("u:a@h".parse::<Url>(), "u:A@h".parse::<Url>());
}
