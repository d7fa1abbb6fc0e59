//! What becomes of the series that a label tells apart.

use super::*;

const PREEMPTIONS: &str = "inference.preemptions";
const QUEUE_TIME: &str = "inference.request.queue_time";
const CAPACITY: &str = "inference.kv_cache.capacity";

fn undeclared(rig: &Rig) -> &[String] {
    &rig.engine.recognition().undeclared_labels
}

#[test]
fn a_total_counts_without_its_breakdown() {
    let rig = field_input("sglang-priority");
    assert_eq!([names::RUNNING, names::WAITING].map(|name| rig.number(name, &[])), [Some(7.0), Some(11.0)]);
}

#[test]
fn priorities_add_up_in_counters_and_where_the_total_is_missing() {
    let mut rig = Rig::new("").counting_from_zero();
    rig.feed(
        "sglang:num_running_reqs{priority=\"1\"} 3\nsglang:num_running_reqs{priority=\"5\"} 4\n\
         sglang:num_requests_total{priority=\"\"} 2\nsglang:num_requests_total{priority=\"5\"} 6\n",
    );
    assert_eq!([names::RUNNING, names::FINISHED].map(|name| rig.number(name, &[])), [Some(7.0), Some(8.0)]);
}

#[test]
fn tensor_parallel_ranks_count_once() {
    let rig = field_input("sglang-tp-ranks");
    assert_eq!(
        [PREEMPTIONS, names::RUNNING, CAPACITY].map(|name| rig.number(name, &[])),
        [2.0, 3.0, 5000.0].map(Some)
    );
    assert_eq!(rig.totals(QUEUE_TIME, &[]), Some(Totals::new(10, Some(0.5))));
}

#[test]
fn copies_that_lag_or_restart_or_come_late_count_once() {
    let page = |ranks: &[u64]| -> String {
        let of_rank = |(rank, count): (usize, &u64)| {
            let queue = histogram("sglang:queue_time_seconds", [*count; 3], *count as f64 / 2.0);
            format!("sglang:num_retracted_requests_total{{model_name=\"m\"}} {count}\n{queue}")
                .replace("model_name", &format!("tp_rank=\"{rank}\",model_name"))
        };
        ranks.iter().enumerate().map(of_rank).collect()
    };
    let mut rig = Rig::new("").counting_from_zero();
    for (ranks, count) in [
        (&[20][..], 20),
        (&[20, 10], 20),
        (&[20, 50], 50),
        (&[70, 50], 70),
        (&[70, 70], 70),
        (&[4, 2], 74),
        (&[4, 4], 74),
    ] {
        rig.feed(page(ranks));
        assert_eq!(rig.number(PREEMPTIONS, &[]), Some(count as f64), "{ranks:?}");
        let totals = rig.totals(QUEUE_TIME, &[]).unwrap();
        assert!(
            totals.count == count && (totals.sum().unwrap() - count as f64 / 2.0).abs() < 1e-9,
            "{totals:?}"
        );
    }
}

#[test]
fn data_parallel_ranks_are_no_copies() {
    let line = |(dp, tp, count)| {
        format!("sglang:num_retracted_requests_total{{dp_rank=\"{dp}\",tp_rank=\"{tp}\"}} {count}\n")
    };
    let mut rig = Rig::new("").counting_from_zero();
    rig.feed([(0, 0, 2), (0, 1, 2), (1, 2, 5), (1, 3, 5)].map(line).concat());
    assert_eq!(
        ["0", "1"].map(|rank| rig.number(PREEMPTIONS, &[(names::ENGINE, rank)])),
        [Some(2.0), Some(5.0)]
    );
}

#[test]
fn undeclared_labels_are_kept_and_named() {
    let rig = field_input("vllm-omni-stages");
    for (stage, cache) in [("0", 0.96), ("1", 0.03), ("2", 0.0)] {
        let of_stage = [("stage", stage), ("replica", "0")];
        assert_eq!(rig.number(names::KV_CACHE, &of_stage), Some(cache));
        assert_eq!(rig.number(names::FINISHED, &of_stage), Some(10.0));
        assert_eq!(rig.totals(names::DURATION, &of_stage).unwrap().count, 10);
    }
    assert_eq!(undeclared(&rig), ["replica", "stage"]);
}

#[test]
fn an_info_family_keeps_only_the_labels_that_other_families_have() {
    let replica = |pod, blocks| {
        format!(
            "vllm:num_requests_running{{pod=\"{pod}\"}} 1\n\
             vllm:cache_config_info{{pod=\"{pod}\",block_size=\"16\",num_gpu_blocks=\"{blocks}\",dtype=\"x\"}} 1\n"
        )
    };
    let mut rig = Rig::new("");
    rig.feed(replica("a", 10) + &replica("b", 20));
    assert_eq!(["a", "b"].map(|pod| rig.number(CAPACITY, &[("pod", pod)])), [Some(160.0), Some(320.0)]);
    assert_eq!(undeclared(&rig), ["pod"]);
}

#[test]
fn an_undeclared_label_stays_within_the_series_limit() {
    let mut rig = Rig::new("limits: {max_series: 100}");
    let flood = limits::flood("vllm:num_requests_waiting", "tenant", 0, 500);
    rig.feed(flood.clone() + &tokens(5)).feed(flood + &tokens(8));
    assert_eq!((rig.tokens(), rig.snapshot().named(names::WAITING).count()), (Some(3.0), 98));
}

#[test]
fn a_replicas_name_is_an_attribute_only_beside_another() {
    let line = |id| format!("jetstream_prefill_backlog_size{{id=\"{id}\"}} 3\n");
    let mut rig = Rig::new("");
    assert_eq!(
        point(&rig.feed(line("a")).snapshot(), names::WAITING, &[]).unwrap().attributes.get("id"),
        None
    );
    rig.feed(line("a") + &line("b"));
    assert_eq!(["a", "b"].map(|id| rig.number(names::WAITING, &[("id", id)])), [Some(3.0); 2]);
}

#[test]
fn the_schemas_declare_every_label_of_real_pages() {
    let recordings =
        fixture("recordings").read_dir().unwrap().map(|entry| entry.unwrap().path().join("scrapes"));
    for folder in recordings.chain([fixture("odd-states")]) {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let mut rig = Rig::new("metrics: {groups: {runtime: true}}");
            assert_eq!(undeclared(rig.feed(std::fs::read(&path).unwrap())), [""; 0], "{path:?}");
        }
    }
}

#[test]
fn a_users_file_can_declare_a_label() {
    let page = "vllm:prompt_tokens_total{zone=\"a\"} 3\nvllm:prompt_tokens_total{zone=\"b\"} 4\n\
        vllm:prompt_tokens_total{zone=\"all\"} 6\n";
    for (declaration, tokens) in [
        ("shares: [zo*]", 13.0),
        ("copies: [zone]", 6.0),
        ("totals: {zone: b}", 4.0),
        ("replica_labels: [zone]", 13.0),
    ] {
        let mut rig = with_schema(&format!("format: 1\nserver: vllm\n{declaration}\n"));
        assert_eq!(rig.feed(page).tokens(), Some(tokens), "{declaration}");
        assert_eq!(undeclared(&rig), [""; 0]);
    }
}

#[test]
fn a_recipe_works_across_a_label_that_only_one_input_has() {
    let mut rig = with_schema(
        "format: 1\nserver: acme\nprefixes: [acme_]\nmodel_labels: [model_name]\nsections:\n  - families:\n      \
         gaps: {type: histogram, to: inference.inter_token_latency}\n      \
         time: {type: histogram, to: gen_ai.server.request.duration}\n\
         derived:\n  gen_ai.server.time_per_output_token:\n    \
         - recent_gaps: {gaps: inference.inter_token_latency, requests: gen_ai.server.request.duration}\n",
    );
    let time = |route: &str, count: u64| {
        histogram("acme_time", [0, count, count], 2 * count)
            .replace("model_name", &format!("route=\"{route}\",model_name"))
    };
    rig.feed(histogram("acme_gaps", [100; 3], 2) + &time("chat", 3) + &time("text", 4));
    assert_eq!(rig.totals(names::DURATION, &[("route", "text")]).unwrap().count, 4);
    assert_eq!(rig.totals(names::TPOT, &[]).unwrap().count, 7);
}
