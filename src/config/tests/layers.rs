use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use super::*;

fn urls(settings: &Settings) -> Vec<String> {
    settings.targets.iter().map(|target| target.url.to_string()).collect()
}

#[test]
fn flags_outrank_our_variables_then_standard_ones_then_the_file() {
    let seconds = |given: &Given| given.settings().export.interval.as_secs();
    let given = yaml("export: {interval: 1s, shutdown_timeout: 9s}");
    assert_eq!(seconds(&given), 1);
    let given = given.var("OTEL_METRIC_EXPORT_INTERVAL", "2000");
    assert_eq!(seconds(&given), 2);
    let given = given.var("INFERTAP_EXPORT__INTERVAL", "3s");
    assert_eq!(seconds(&given), 3);
    let given = given.set("export.interval=8s").set("export={interval: 4s}");
    assert_eq!(seconds(&given), 4);
    assert_eq!(given.settings().export.shutdown_timeout.as_secs(), 9);
    assert_eq!(seconds(&given.set("export.interval=null")), 10);
}

#[test]
fn short_cuts_and_standard_variables_reach_the_first_exporter_only() {
    let two = || yaml("exporters: ['https://a.test', 'https://b.test']");
    let exporters = two()
        .var("OTEL_EXPORTER_OTLP_HEADERS", "api-key=first")
        .flag("--otlp-endpoint", "c.test:4317")
        .flag("--otlp-protocol", "GRPC")
        .flag("--histograms", "server")
        .settings()
        .exporters;
    let first = &exporters[0].destination;
    assert_eq!((first.endpoint.to_string().as_str(), first.protocol), ("http://c.test:4317", Protocol::Grpc));
    assert_eq!(
        (first.access.headers["api-key"].as_str(), exporters[0].histograms),
        ("first", Layout::Server)
    );
    assert_eq!(exporters[1], two().settings().exporters[1]);
}

#[test]
fn target_flags_replace_the_list_and_set_adds_to_them() {
    let settings = yaml("targets: [{url: 'old:1', model: old}]")
        .set("targets[1].version=0.10")
        .flag("--target", "a:1/m?name[]=x,y")
        .flag("--target", "b:2")
        .settings();
    assert_eq!(urls(&settings), ["http://a:1/m?name[]=x,y", "http://b:2/metrics"]);
    assert_eq!(
        (settings.targets[0].model.as_deref(), settings.targets[1].version.as_deref()),
        (None, Some("0.10"))
    );
}

#[test]
fn set_reaches_into_lists_maps_and_bare_strings() {
    let settings = yaml(
        "targets: ['a:1']\nresource: {service: {name: old}, kept: k}\nexporters: [{headers: {X-Key: old}}]",
    )
    .set("targets.0.model=a=b: [c] # d")
    .set("targets.0.version='0.10'")
    .set("targets.1=[::1]:8000")
    .set("resource.service.name=x")
    .set(r"resource.k8s\.Pod=007")
    .set("exporters[0].headers.X-KEY=new")
    .set("metrics.exclude=[a.*, 0.10]")
    .set("metrics.refine=a,b")
    .set("metrics.groups.Tokens=off")
    .settings();
    assert_eq!(urls(&settings), ["http://a:1/metrics", "http://[::1]:8000/metrics"]);
    assert_eq!(settings.targets[0].model.as_deref(), Some("a=b: [c] # d"));
    assert_eq!(settings.targets[0].version.as_deref(), Some("0.10"));
    assert_eq!(format!("{:?}", settings.resource), r#"{"k8s.Pod": "007", "kept": "k", "service.name": "x"}"#);
    assert_eq!(settings.exporters[0].destination.access.headers["x-key"], "new");
    assert_eq!([settings.metrics.exclude, settings.metrics.refine], [["a.*", "0.10"], ["a", "b"]]);
    assert_eq!(
        format!("{:?}", settings.metrics.groups),
        r#"{"latency": true, "runtime": false, "tokens": false}"#
    );
}

#[test]
fn a_bad_assignment_says_how_to_write_it() {
    nothing().set("enabled").refused("write KEY=VALUE");
    nothing().set("scrap.interval=1s").refused("did you mean `scrape`?");
    nothing().set("targets.url=a:1").refused("write `targets.0.url`");
    nothing().set("exporters.2.protocol=grpc").refused("the next index is 1");
    nothing().set("enabled.now=true").refused("did you mean `enabled`?");
    nothing().set("metrics.exclude=[a").refused("metrics.exclude (--set)");
}

#[test]
fn a_container_runs_from_variables_alone() {
    let mut given = nothing()
        .var("INFERTAP_TARGETS", "h:1, h:2")
        .var("INFERTAP_TARGETS__1__SERVER", "Triton")
        .var("INFERTAP_EXPORTERS__0__HEADERS__DD_API_KEY", "k")
        .var("INFERTAP_RESOURCE", "team=ml")
        .var("INFERTAP_RESOURCE__K8S__POD__NAME", "p")
        .var("INFERTAP_STATE_DIR", "/state")
        .var("INFERTAP_LOG__LEVEL", "");
    for index in 2..12 {
        given = given.var(&format!("INFERTAP_TARGETS__{index}__URL"), &format!("h:{}", index + 1));
    }
    let settings = given.settings();
    assert!(settings.targets.iter().map(|target| target.url.port()).eq(1..=12));
    assert_eq!(settings.targets[1].server.as_deref(), Some("triton"));
    assert_eq!(settings.exporters[0].destination.access.headers["dd-api-key"], "k");
    assert_eq!(format!("{:?}", settings.resource), r#"{"k8s.pod.name": "p", "team": "ml"}"#);
    assert_eq!(settings.state_dir, Some("/state".into()));
}

#[test]
fn service_links_are_silent_and_other_unknown_variables_only_warn() {
    let links = nothing()
        .var("INFERTAP_PORT", "tcp://10.0.0.1:9464")
        .var("INFERTAP_PORT_9464_TCP_ADDR", "10.0.0.1")
        .var("INFERTAP_SERVICE_HOST", "10.0.0.1")
        .var("INFERTAP_ADMIN_SERVICE_PORT_HTTP", "9464");
    assert_eq!(links.load().unwrap(), nothing().load().unwrap());
    nothing().var("INFERTAP_SCRAPE__INTERVL", "1s").warned("did you mean `interval`?");
    nothing().var("INFERTAP_SCRAPE_INTERVAL", "1s").warned("`__` stands for the dot");
    nothing().var("INFERTAP_", "x").warned("INFERTAP_");
    nothing().var("INFERTAP_LOG", "debug").warned("names a section");
}

#[test]
fn a_key_that_is_no_typo_gets_its_place_or_the_list_of_keys_and_no_guess() {
    nothing().set("slo=1").refused("is unknown; the keys here are enabled, targets,");
    nothing().set("exporters.0.retries=1").refused("is unknown; the keys here are endpoint,");
    yaml("log_level: debug").refused("is unknown here; did you mean to nest it as `log.level`?");
    yaml("metrics: {models_include: [a]}").refused("to nest it as `metrics.models.include`?");
    for (typed, meant) in [
        ("INFERTAP_SCRAPE_INTERVAL", "INFERTAP_SCRAPE__INTERVAL"),
        ("INFERTAP_EXPORTERS_0_ENDPOINT", "INFERTAP_EXPORTERS__0__ENDPOINT"),
        ("INFERTAP_IDLE_INTERVAL", "INFERTAP_SCRAPE__IDLE_INTERVAL"),
    ] {
        nothing().var(typed, "1s").warned(&format!("stands for the dot: {meant}."));
    }
    nothing().var("INFERTAP_SCRAPE_INTERVAL", "1s").warned("did you mean to nest it as `scrape.interval`?");
}

#[test]
fn a_json_file_may_name_its_schema() {
    let named = file("s.json", r#"{"$schema": "./infertap.schema.json"}"#);
    assert_eq!(named.load().unwrap(), nothing().load().unwrap());
}

#[test]
fn variables_that_are_not_utf8_matter_only_if_they_are_read() {
    let odd = || OsString::from_vec(b"a\xff".to_vec());
    let with = |name: OsString| load(&Overrides::default(), &Environment::from_iter([(name, odd())]));
    assert_eq!(with(odd()).unwrap().settings, Settings::default());
    assert!(with("OTEL_SERVICE_NAME".into()).unwrap().warnings[0].contains("not UTF-8"));
    assert!(with("INFERTAP_STATE_DIR".into()).unwrap_err().to_string().contains("not UTF-8"));
}

#[test]
fn the_config_flag_outranks_its_variable() {
    let env = |path: &str| Environment::from_iter([("INFERTAP_CONFIG", path)]);
    let flag = Overrides { config: Some("flag.yaml".into()), ..Overrides::default() };
    assert_eq!(flag.file(&env("variable.yaml")), Some(PathBuf::from("flag.yaml")));
    assert_eq!(Overrides::default().file(&env("variable.yaml")), Some(PathBuf::from("variable.yaml")));
    assert_eq!(Overrides::default().file(&env("")), None);
}
