use super::*;

#[test]
fn spellings_of_one_value_load_and_print_alike() {
    let spellings: &[(&str, &str, &[&str])] = &[
        ("enabled", "false", &["No", "OFF", "False", "0"]),
        ("stats_log.line", "true", &["Yes", "on", "TRUE", "1"]),
        ("scrape.interval", "2s", &["2000ms", "2 s", "2S", "2.0s", "1s 1000ms", "2 seconds"]),
        ("scrape.timeout", "1500ms", &["1.5s"]),
        ("limits.series_ttl", "1m", &["60s", "1M", "1min"]),
        ("scrape.max_server_share", "0.5", &[".5", "0.50", "5e-1"]),
        ("limits.max_series", "2000000", &["2e+06", "2_000_000", "2000000.0"]),
        ("limits.max_body_bytes", "2MiB", &["2097152", "2048 KiB", "2mib", "2Mi", "2.097152e+06"]),
        ("limits.max_line_bytes", "1500kB", &["1.5MB", "1500000"]),
        ("exporters.0.compression", "none", &["None", "off"]),
        ("exporters.0.temporality", "delta", &["DELTA", " Delta "]),
        ("targets.0.server", "vllm", &["vLLM"]),
        ("targets.0.server", "auto", &["Auto", "null", ""]),
        ("targets.0.url", "http://h/metrics", &["H", "HTTP://h:80/", "h/metrics#top"]),
        ("admin.listen", "0.0.0.0:1", &[":1"]),
    ];
    for (key, canonical, others) in spellings {
        let settings = nothing().set(&format!("{key}={canonical}")).settings();
        let name = key.rsplit('.').next().unwrap();
        let printed = settings.to_canonical_yaml();
        assert!(printed.replace('"', "").contains(&format!("{name}: {canonical}\n")), "{key} in {printed}");
        for other in *others {
            assert_eq!(nothing().set(&format!("{key}={other}")).settings(), settings, "{key}={other}");
        }
    }
    let listed = nothing().set("metrics.groups.tokens=true").settings();
    assert_eq!(listed.to_canonical_yaml(), Settings::default().to_canonical_yaml());
}

#[test]
fn values_out_of_range_are_refused() {
    let refused: &[(&str, &[&str])] = &[
        ("scrape.interval", &["9ms", "0", "-1s", "1", "NaN", "n/a", "400d", "99999999999999999999h", "1,5s"]),
        ("scrape.max_server_share", &["0", "1.1", "-0.2", "NaN", "inf", "20%"]),
        ("limits.max_series", &["0", "-1", "1.5", "inf", "NaN", "1e30", "1,000"]),
        ("limits.max_body_bytes", &["0", "-1MiB", "16 miles", "1e30", "99999999EiB"]),
        ("log.level", &["info.", "ｉｎｆｏ"]),
        ("admin.listen", &["9464", "localhost", "h:65536", "::1:80", "http://h:1", "true"]),
        (
            "targets.0.url",
            &["", "8000", "ftp://h", "h:x", "h:0", "h:99999", "http://", "a b:1", "h/a b", "[::1", "é"],
        ),
    ];
    for (key, values) in refused {
        for value in *values {
            nothing().set(&format!("{key}={value}")).refused(&format!("{key} (--set): "));
        }
    }
    let scrape = nothing().set("scrape={interval: 10ms, timeout: 1m, max_server_share: 1}").settings().scrape;
    assert_eq!((scrape.interval.as_millis(), scrape.max_server_share), (10, 1.0));
}

#[test]
fn listeners_can_be_off_or_on_any_port_but_not_on_the_same() {
    for off in ["off", "'off'", "Off", "false"] {
        let settings = yaml(&format!("admin: {{listen: {off}}}")).settings();
        assert_eq!(settings.admin.listen, None);
        assert_eq!(yaml(&settings.to_canonical_yaml()).settings(), settings);
    }
    let both = nothing().set("admin.listen=[::1]:0").set("spans.listen=[0::1]:0").settings();
    assert_eq!([both.admin.listen.unwrap(), both.spans.listen.unwrap()], ["[::1]:0"; 2]);
    nothing().set("spans.listen=127.0.0.1:9464").refused("is also admin.listen");
}

#[test]
fn a_url_gives_its_host_port_and_scheme() {
    for (text, parts) in [
        ("u:p@[::1]:8002", ("::1", 8002, false)),
        ("https://Host.test/m", ("host.test", 443, true)),
        ("host.test:443", ("host.test", 443, true)),
        ("http://host.test:443", ("host.test", 443, false)),
        (":8000", ("127.0.0.1", 8000, false)),
        ("proxy/m?target=http://b:1", ("proxy", 80, false)),
    ] {
        let url: Url = text.parse().unwrap();
        assert_eq!((url.host(), url.port(), url.is_tls()), parts);
    }
}

#[test]
fn an_http_endpoint_gains_the_signals_path_once() {
    for (given, url) in [
        ("c:4318", "http://c:4318/v1/metrics"),
        ("https://c/otlp/", "https://c/otlp/v1/metrics"),
        ("https://c/otlp/v1/metrics", "https://c/otlp/v1/metrics"),
        ("https://c/v1/metrics/", "https://c/v1/metrics"),
        ("https://u:p@c/otlp?tenant=1", "https://u:p@c/otlp/v1/metrics?tenant=1"),
    ] {
        assert_eq!(nothing().flag("--otlp-endpoint", given).endpoint(), url);
    }
    assert_eq!(yaml("exporters: [{endpoint: 'c/in', append_path: no}]").endpoint(), "http://c/in");
    let forward = yaml("spans: {forward: 'c:4318'}").settings().spans.forward.unwrap();
    assert_eq!(forward.endpoint.to_string(), "http://c:4318/v1/traces");
    yaml("spans: {forward: {protocol: grpc}}").refused("spans.forward.endpoint (s.yaml, line 1): is missing");
}

#[test]
fn the_same_target_twice_is_refused() {
    yaml("targets: ['H:80', null, 'http://u:p@h/metrics']")
        .refused("targets.2.url (s.yaml, line 1): http://h/metrics is also targets.0");
    yaml("targets: [{server: vllm}, '127.0.0.1:8000']").refused("is also targets.0");
    assert_eq!(yaml("targets: ['ftp://a', 'ftp://a']").errors().len(), 2);
    assert_eq!(yaml("targets: ['h?engine=0', 'h?engine=1']").settings().targets.len(), 2);
}

#[test]
fn keys_that_contradict_each_other_are_refused() {
    yaml("targets: [{tls: {cert_file: /}}]").refused("set key_file too");
    yaml("exporters: [{headers: {Authorization: a}, bearer_token_file: /}]")
        .refused("same header as headers.authorization");
}

#[test]
fn what_only_looks_wrong_is_a_warning() {
    nothing().set("targets.0.bearer_token_file=/no/token").warned("/no/token does not exist");
    nothing().set("schemas.dirs=[/, /no/schemas]").warned("schemas.dirs.1");
    nothing().set("exporters.0={endpoint: 'c:1', tls: {ca_file: /}}").warned("no effect");
    nothing().flag("--otlp-endpoint", "c:4317").warned("usually takes gRPC");
    nothing().flag("--otlp-endpoint", "c:4318").flag("--otlp-protocol", "grpc").warned("usually takes HTTP");
    nothing().set("targets=[]").warned("nothing is scraped");
    assert_eq!(nothing().set("state_dir=/not/yet").warnings(), [""; 0]);
}

#[test]
fn awkward_text_survives_printing() {
    for text in [
        "0.10", "007", "null", "~", "no", "a: b", "#", "'", "\"", "*", "${X}", "$${X}", "a\nb", "a\u{1b}b",
        "é",
    ] {
        let mut settings = Settings::default();
        settings.targets[0].model = Some(text.to_owned());
        settings.resource.insert(text.to_owned(), text.to_owned());
        settings.metrics.exclude.push(format!("{text} ").repeat(40) + "end");
        let printed = settings.to_canonical_yaml();
        assert!(!printed.contains('\u{1b}'));
        assert_eq!(yaml(&printed).settings(), settings, "{printed}");
    }
}
