use super::*;

fn sample(line: &str) -> (String, Vec<(String, String)>, Option<f64>) {
    let Line::Sample(sample) = parse_line(line.as_bytes()) else { panic!("not a sample: {line}") };
    (sample.name.into(), sample.labels().map(|(k, v)| (k.into(), v.into())).collect(), sample.value)
}

#[test]
fn takes_every_way_to_write_a_sample() {
    let expected = ("a:b".to_owned(), vec![("k".to_owned(), "v".to_owned())], Some(1.5));
    for line in [
        r#"a:b{k="v"} 1.5"#,
        r#"a:b { k = "v" , }	15e-1"#,
        r#"a:b{k="v"}1.5 1700000000000"#,
        r#"a:b{k="v"} +1.5 17.5 # {trace_id="} #"} 9 17"#,
        r#"{"a:b","k"="v"} 01.5"#,
    ] {
        assert_eq!(sample(line), expected, "{line}");
    }
}

#[test]
fn unescapes_label_values() {
    assert_eq!(sample(r#"a{k="\\ \" \n \z }, é"} 1"#).1[0].1, "\\ \" \n \\z }, é");
}

#[test]
fn reads_what_is_not_a_finite_number() {
    assert!(sample("a Nan").2.unwrap().is_nan() && sample("a NaN").2.unwrap().is_nan());
    assert_eq!(sample("a -Inf").2, Some(f64::NEG_INFINITY));
    for line in ["a one", "a 1 2 3", "a 1 x", "a{} "] {
        assert_eq!(sample(line).2, None, "{line}");
    }
}

#[test]
fn refuses_broken_series() {
    for line in ["a", "1a 1", "a{k=v} 1", "a{k=\"v} 1", "a{k=\"v\" j=\"w\"} 1", "{} 1", "a{k=\"\\", "a-b 1"] {
        assert_eq!(parse_line(line.as_bytes()), Line::Bad, "{line}");
    }
    assert_eq!(parse_line(b"a{k=\"\xff\"} 1"), Line::Bad);
}

#[test]
fn splits_lines_however_they_end() {
    let found: Vec<&[u8]> = lines(b"\xef\xbb\xbfa 1\r\n\n  b 2").collect();
    assert_eq!(found, [b"a 1", b"b 2"]);
}

#[test]
fn joins_samples_to_families_in_any_order_with_or_without_types() {
    let mut page = vec![
        "# TYPE v:tokens counter",
        "# TYPE v:tokens counter",
        "v_tokens_total 3",
        "# TYPE v:step_total_created gauge",
        "v:step_total_created 9",
        "v:step_total_bucket{le=\"1\"} 1",
        "v:step_total_count 1",
        "v:step_total_sum 1",
        "v:done_total 2",
        "v:done_created 9",
        "exec_count 4",
        "wait{quantile=\"0.5\"} 1",
        "wait_sum 1",
        "wait_count 1",
    ];
    for seed in 0..50 {
        fastrand::Rng::with_seed(seed).shuffle(&mut page);
        let body = page.join("\n");
        let inventory = Inventory::of(body.as_bytes(), |_| false);
        let place =
            |name: &str| inventory.locate(name).map(|(at, part)| (&*inventory.families[at].key, part));
        assert_eq!(inventory.families.len(), 5);
        assert_eq!(place("v_tokens_total"), Some(("v_tokens", Part::Value)));
        assert_eq!(place("v:step_total_created"), Some(("v_step", Part::Created)));
        assert_eq!(place("v:step_total_sum"), Some(("v_step", Part::Sum)));
        assert_eq!(place("v:done_created"), Some(("v_done", Part::Created)));
        assert_eq!(place("exec_count"), Some(("exec_count", Part::Value)));
        assert_eq!(place("wait"), Some(("wait", Part::Quantile)));
        assert_eq!(inventory.get("v_step").unwrap().kind, Type::Histogram);
    }
}

type Read = (String, Vec<(String, String)>, u64);

/// A second reading of a well-formed sample line, which shares nothing with the parser.
fn read_naively(line: &str) -> Read {
    let (name, rest) = line.split_at(line.find(['{', ' ']).unwrap());
    let mut letters = rest.chars();
    let (mut labels, mut key) = (Vec::new(), String::new());
    while rest.starts_with('{') {
        match letters.next().unwrap() {
            '}' => break,
            '{' | ',' | '=' => {}
            '"' => {
                let mut value = String::new();
                loop {
                    match letters.next().unwrap() {
                        '"' => break,
                        '\\' => match letters.next().unwrap() {
                            'n' => value.push('\n'),
                            escaped @ ('"' | '\\') => value.push(escaped),
                            other => value.extend(['\\', other]),
                        },
                        letter => value.push(letter),
                    }
                }
                labels.push((std::mem::take(&mut key), value));
            }
            letter => key.push(letter),
        }
    }
    let value: f64 = letters.as_str().split(' ').nth(1).unwrap().parse().unwrap();
    (name.to_owned(), labels, value.to_bits())
}

/// The name and body of each conformance case that should, or should not, parse.
fn conformance_cases(valid: bool) -> Vec<(String, Vec<u8>)> {
    let folder = crate::schema::tests::shared("public-files/openmetrics");
    let index = std::fs::read_to_string(folder.join("INDEX.tsv")).unwrap();
    let names = index.lines().filter_map(|line| line.strip_suffix(&format!("\t{valid}")));
    names.map(|name| (name.to_owned(), std::fs::read(folder.join(name).join("metrics")).unwrap())).collect()
}

#[test]
#[ignore = "needs INFERTAP_SHARED"]
fn shared_valid_openmetrics_cases_parse_to_the_right_values() {
    let cases = conformance_cases(true);
    assert_eq!(cases.len(), 44);
    for (case, body) in &cases {
        let text = std::str::from_utf8(body).unwrap();
        let is_sample = |line: &&str| !line.is_empty() && !line.starts_with('#');
        let wanted: Vec<Read> = text.split('\n').filter(is_sample).map(read_naively).collect();
        let found = lines(body).filter_map(|line| match parse_line(line) {
            Line::Bad => panic!("{case}: refused {}", line.escape_ascii()),
            Line::Sample(_) => Some(sample(std::str::from_utf8(line).unwrap())),
            _ => None,
        });
        let found: Vec<Read> =
            found.map(|(name, labels, value)| (name, labels, value.unwrap().to_bits())).collect();
        assert_eq!(found, wanted, "{case}");
        // Each sample belongs to the family that was declared last before it.
        let inventory = Inventory::of(body, |_| false);
        let mut declared = None;
        for line in text.split('\n') {
            declared = line.strip_prefix("# TYPE ").and_then(|rest| rest.split(' ').next()).or(declared);
            if is_sample(&line) {
                let name = read_naively(line).0;
                let family = inventory.families[inventory.locate(&name).unwrap().0].name;
                assert_eq!(family, declared.unwrap_or(&name), "{case}");
            }
        }
    }
}

#[test]
#[ignore = "needs INFERTAP_SHARED"]
fn shared_invalid_openmetrics_cases_export_nothing_that_is_not_finite() {
    let cases = conformance_cases(false);
    assert_eq!(cases.len(), 167);
    let setup = crate::engine::tests::setup("");
    for (case, body) in &cases {
        let mut rig = crate::engine::tests::Rig::of(setup.clone()).counting_from_zero();
        let is_taken = rig.offer(body).is_ok();
        let points = rig.snapshot().points;
        assert!(is_taken || points.is_empty(), "{case}");
        for point in points {
            let number = point.value.totals().map_or(point.value.number(), |totals| totals.sum());
            assert!(number.is_none_or(f64::is_finite), "{case}");
        }
    }
}
