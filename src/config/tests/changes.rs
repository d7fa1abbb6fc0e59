use super::*;

fn changes(old: &str, new: &str) -> Vec<String> {
    yaml(new).settings().changes_from(&yaml(old).settings())
}

#[test]
fn each_changed_key_is_named_with_both_values() {
    assert_eq!(changes("scrape: {interval: 1000ms}", "scrape: {interval: 1s}"), [""; 0]);
    assert_eq!(
        changes(
            "{targets: ['a:1'], resource: {team: ml}}",
            "{targets: ['a:1', 'b:2'], scrape: {interval: 2s}, metrics: {exclude: [x]}, exporters: []}"
        ),
        [
            "targets.1 none -> http://b:2/metrics",
            "scrape.interval 1s -> 2s",
            r#"metrics.exclude [] -> ["x"]"#,
            "exporters.0 http://127.0.0.1:4318 -> none",
            "resource.team ml -> none",
        ]
    );
}

#[test]
fn a_changed_secret_is_named_and_not_shown() {
    let with = |secret: &str| {
        let settings = "
targets: ['https://user:SECRET@a.test/metrics']
exporters: [{endpoint: 'https://b.test?key=SECRET', headers: {api-key: SECRET, tenant: same}}]
spans: {forward: {endpoint: 'https://c.test', headers: {api-key: SECRET}}}";
        settings.replace("SECRET", secret)
    };
    let keys = [
        "targets.0.url",
        "exporters.0.endpoint",
        "exporters.0.headers.api-key",
        "spans.forward.headers.api-key",
    ];
    assert_eq!(
        changes(&with("hunter2"), &with("hunter3")),
        keys.map(|key| format!("{key} has a new secret"))
    );
    let events =
        |secret| format!("exporters: [{{events: true, events_endpoint: 'https://d.test?key={secret}'}}]");
    assert_eq!(changes(&events("hunter2"), &events("hunter3")), ["a URL has a new secret"]);
    for changes in [changes("{}", &with("hunter2")), changes(&with("hunter2"), "{}")] {
        assert!(changes.len() >= 3 && !changes.concat().contains("hunter"), "{changes:?}");
    }
}
