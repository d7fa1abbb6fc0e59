//! No two metrics of a target reach a backend under one name.

use std::collections::BTreeSet;

use super::pages::{Contents, family};
use super::*;
use crate::model::translation::Naming;
use crate::schema::facts::FamilyType;

/// Every family that the schema knows, and one that it does not.
fn whole_page(schema: &crate::schema::Schema, prefix: &str) -> String {
    let mut page = family(&format!("{prefix}novelty_total"), "", Contents::Counter(1.0));
    for known in &schema.facts.families {
        let name = known.full_name(prefix);
        page += &format!("# TYPE {name} {}\n", known.kind.as_str());
        page += &match known.kind {
            FamilyType::Counter | FamilyType::Gauge => format!("{name} 1\n"),
            FamilyType::Histogram => {
                format!("{name}_bucket{{le=\"+Inf\"}} 1\n{name}_sum 1\n{name}_count 1\n")
            }
            FamilyType::Summary => format!("{name}{{quantile=\"0.5\"}} 1\n{name}_sum 1\n{name}_count 1\n"),
        };
    }
    page
}

/// The stored name of each metric that is sent.
fn stored(rig: &Rig, naming: Naming) -> Vec<String> {
    let mut snapshot = rig.snapshot();
    rig.engine.drop_namesakes(&mut snapshot, naming);
    snapshot.metrics().map(|points| naming.stored_series(&points[0].metric)).collect()
}

#[test]
fn on_every_server_each_stored_name_has_one_metric_and_none_is_lost() {
    for native_names in [false, true] {
        let setup = setup(&format!("metrics: {{native_names: {native_names}, groups: {{runtime: true}}}}"));
        for schema in catalog().schemas() {
            for prefix in &schema.facts.prefixes {
                let rig = convert_with(setup.clone(), whole_page(schema, prefix));
                let everything = rig.snapshot();
                for naming in [Naming::Prometheus, Naming::Underscores] {
                    let all = everything.metrics().map(|points| naming.stored_series(&points[0].metric));
                    let mut sent = stored(&rig, naming);
                    sent.sort();
                    assert_eq!(sent, Vec::from_iter(BTreeSet::from_iter(all)), "{} {prefix}", schema.server);
                }
            }
        }
    }
}

#[test]
fn the_servers_own_name_wins_and_only_where_the_two_coincide() {
    let cached = family("vllm:prompt_tokens_cached_total", r#"model_name="m""#, Contents::Counter(9.0));
    let rig = convert_with(setup("metrics: {native_names: true}"), cached);
    let (ours, native) = ("vllm.prompt_tokens_cached", "vllm:prompt_tokens_cached_total");
    for (naming, expected) in [
        (Naming::Verbatim, &[ours, native][..]),
        (Naming::Prometheus, &[ours, native]),
        (Naming::Underscores, &[native]),
    ] {
        let mut snapshot = rig.snapshot();
        rig.engine.drop_namesakes(&mut snapshot, naming);
        let names = snapshot.points.iter().map(|point| &*point.metric.name);
        assert_eq!(Vec::from_iter(names.filter(|name| name.contains("cached"))), expected);
    }
}

#[test]
fn a_family_that_is_spelt_like_one_of_ours_adds_nothing_to_it() {
    let page = "tgi_queue_size 3\ninference_requests_waiting 40\ninfertap_target_up 0\n";
    for settings in ["", "metrics: {native_names: true}"] {
        let rig = convert_with(setup(settings), page);
        let mut snapshot = rig.snapshot();
        rig.engine.drop_namesakes(&mut snapshot, Naming::Underscores);
        let values = |name: &str| -> Vec<_> {
            let points =
                snapshot.points.iter().filter(|it| Naming::Underscores.stored_name(&it.metric) == name);
            points.filter_map(|point| point.value.number()).collect()
        };
        assert_eq!(values("inference_requests_waiting"), [3.0]);
        assert_eq!(values("inference_requests_waiting_gauge"), [40.0]);
        assert!(values("infertap_target_up").is_empty());
    }
}
