//! What `schema show` and `schema diff` say.

use super::*;
use crate::schema::{Drift, Exposure};

fn exposure(server: &str, version: &str) -> Exposure<'static> {
    let schema = catalog().get(server).unwrap();
    Exposure::of(schema, schema.facts.releases.resolve(version).unwrap(), None).unwrap()
}

fn drift(server: &str, from: &str, to: &str) -> Drift<'static> {
    Drift::between(&exposure(server, from), &exposure(server, to))
}

fn heirs(drift: &Drift, family: &str) -> Vec<String> {
    drift.renamed.iter().filter(|rename| rename.from == family).flat_map(|rename| rename.to.clone()).collect()
}

#[test]
fn the_default_engine_changes_with_the_release() {
    assert_eq!(
        ["0.7.3", "0.8.0"].map(|version| exposure("vllm", version).variant()),
        [Some("V0"), Some("V1")]
    );
}

#[test]
fn a_family_is_deprecated_then_hidden_then_removed() {
    let old = "vllm:time_per_output_token_seconds";
    assert_eq!(drift("vllm", "0.10.1", "0.10.2").deprecated, [old]);
    let hiding = drift("vllm", "0.11.2", "0.12.0");
    assert_eq!(heirs(&hiding, old), ["vllm:inter_token_latency_seconds"]);
    assert_eq!(hiding.hidden, [old]);
    assert_eq!(drift("vllm", "0.14.1", "0.15.0").removed, [old]);
}

#[test]
fn renames_lose_no_output_in_either_direction() {
    let (old, new) = ("vllm:gpu_cache_usage_perc", "vllm:kv_cache_usage_perc");
    let upgrade = drift("vllm", "0.9.1", "0.35.0");
    assert_eq!((heirs(&upgrade, old), &*upgrade.lost), (vec![new.to_owned()], &[][..]));
    assert_eq!(upgrade.now_measured, ["gen_ai.server.time_per_output_token"]);
    let downgrade = drift("vllm", "0.35.0", "0.9.1");
    assert_eq!(heirs(&downgrade, new), [old]);
    assert_eq!((downgrade.lost, downgrade.now_derived), (upgrade.gained, upgrade.now_measured));
}

#[test]
fn renames_are_followed_to_the_end() {
    let mut found = heirs(&drift("vllm", "0.6.3", "0.35.0"), "vllm:gpu_prefix_cache_hit_rate");
    found.sort();
    assert_eq!(found, ["vllm:prefix_cache_hits_total", "vllm:prefix_cache_queries_total"]);
}

#[test]
fn a_removal_loses_its_output() {
    let drift = drift("vllm", "0.19.1", "0.20.0");
    assert_eq!(drift.removed, ["vllm:prompt_tokens_recomputed_total"]);
    assert_eq!(drift.lost, ["vllm.prompt_tokens_recomputed"]);
}

#[test]
fn a_change_of_unit_is_reported() {
    let changed = ["vllm:gpu_prefix_cache_hits_total", "vllm:gpu_prefix_cache_queries_total"];
    assert_eq!(drift("vllm", "0.8.5", "0.9.0").rescaled, changed);
    assert_eq!(drift("vllm", "0.9.0", "0.9.1").rescaled, [""; 0]);
}
