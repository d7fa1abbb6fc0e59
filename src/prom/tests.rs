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
