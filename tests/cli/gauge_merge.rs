//! Every command merges a gauge's series by the rule in the schema.

use serde_json::Value;

use crate::support::canned::Canned;
use crate::support::run;

const KV_CACHE: &str = "inference.kv_cache.utilization";

#[test]
fn top_and_report_follow_the_schemas_merge_rule() {
    for (rule, expected) in [("mean", 0.5), ("max", 0.75), ("sum", 1.0)] {
        let folder = tempfile::tempdir().unwrap();
        let metric = format!("{{type: gauge, unit: '1', group: cache, merge: {rule}, about: In use}}");
        let schema = format!("format: 1\nmetrics:\n  {KV_CACHE}: {metric}\n");
        std::fs::write(folder.path().join("merge.yaml"), schema).unwrap();
        let schemas = format!("--set=schemas.dirs={}", folder.path().display());

        // Series that differ in `JobId` are merged by the engine, since they are shares.
        // Those that differ in another label stay apart until a command merges them.
        for label in ["JobId", "rank", "engine", "ReplicaId"] {
            let page = format!(
                "vllm:kv_cache_usage_perc{{model_name=\"m\",{label}=\"0\"}} 0.25\n\
                 vllm:kv_cache_usage_perc{{model_name=\"m\",{label}=\"1\"}} 0.75\n"
            );
            let server = Canned::pages(move |_| page.clone());
            let url = server.metrics_url();

            let top = run(&["top", &url, "--count=1", "--interval=20ms", &schemas]);
            let shown = format!("kv_cache={}%", expected * 100.0);
            assert!(top.stdout.contains(&shown), "{rule} over {label}: {top:?}");

            let report = run(&["report", "--target", &url, "--duration=20ms", "--format=json", &schemas]);
            let report: Value = serde_json::from_str(&report.stdout).unwrap();
            let metrics = report["models"][0]["metrics"].as_array().unwrap();
            let kv_cache = metrics.iter().find(|metric| metric["name"] == KV_CACHE).unwrap();
            assert_eq!(kv_cache["mean"], expected, "{rule} over {label}");
        }
    }
}
