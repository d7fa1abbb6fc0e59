//! The names under which families pass through, which stay as release 0.1.0 gave them.

use std::collections::BTreeSet;

use super::*;

const LLAMA: &str = "llamacpp:prompt_tokens_total 30\nllamacpp:tokens_predicted_total 20\n\
    llamacpp:prompt_seconds_total 0.5\nllamacpp:tokens_predicted_seconds_total 1.5\n\
    llamacpp:requests_processing 2\nllamacpp:requests_deferred 3\nllamacpp:n_decode_total 7\n";

fn names(rig: &Rig) -> BTreeSet<String> {
    rig.snapshot().points.iter().map(|point| point.metric.name.clone()).collect()
}

/// Each name and value is what release 0.1.0 gives for the page.
#[test]
fn a_family_that_is_now_mapped_keeps_its_old_name_until_that_is_switched_off() {
    let worker = read_fixture("odd-states/dynamo-1.6.1.disaggregated-decode.prom");
    let frontend = read_fixture("odd-states/dynamo-1.6.1.disaggregated-frontend.prom");
    for (page, name, value) in [
        (LLAMA.to_owned(), "llamacpp.tokens_predicted", 20.0),
        ("tgi_queue_size 3\n".to_owned(), "tgi_queue_size", 3.0),
        ("trtllm_kv_cache_utilization 0.5\n".to_owned(), "trtllm_kv_cache_utilization", 0.5),
        (read_fixture("field/sglang-under-ray/0.prom"), "ray_sglang_num_queue_reqs", 2.0),
        (frontend, "dynamo_frontend_output_tokens", 6007.0),
        (
            worker + "dynamo_component_gpu_cache_usage_percent 0.5\n",
            "vllm.dynamo_component_gpu_cache_usage_percent",
            0.5,
        ),
    ] {
        assert_eq!(convert(&page).number(name, &[]), Some(value), "{name}");
        let is_mapped = !name.starts_with("vllm.");
        for settings in ["metrics: {old_names: false}", "metrics: {unmapped: drop}"] {
            let stays = !is_mapped && settings.contains("old_names");
            assert_eq!(convert_with(setup(settings), &page).number(name, &[]).is_some(), stays, "{name}");
        }
    }
}

#[test]
fn a_family_that_was_always_mapped_has_no_old_name() {
    let unprefixed = read_fixture("field/trtllm-serve-unprefixed/0.prom");
    for page in
        [pages::vllm("V1", "0.35.0"), pages::triton_with_vllm("2.51.0"), pages::sglang("1.0.1"), unprefixed]
    {
        assert_eq!(names(&convert(&page)), names(&convert_with(setup("metrics: {old_names: false}"), &page)));
    }
}

#[test]
fn a_proxys_family_keeps_its_name_while_the_server_is_down() {
    let rig = field_input("merged-page-renames");
    assert_eq!(rig.number("vllm.revision_request_count", &[]), Some(140.0));
    assert_eq!(rig.number("revision_request_count", &[]), None);

    let proxy = |count: u32| format!("# TYPE proxied counter\nproxied {count}\n");
    for server in ["tgi_queue_size 0\n", "ray_sglang_num_queue_reqs{engine_type=\"decode\"} 0\n"] {
        let mut rig = convert(proxy(1) + server);
        rig.feed(proxy(2)).feed(proxy(3)).feed(proxy(4) + server);
        assert_eq!(rig.number("proxied", &[]), Some(4.0), "{server}");
        assert_eq!(names(&rig).iter().filter(|name| name.contains("proxied")).count(), 1);
    }
}

#[test]
fn another_program_at_the_same_address_is_not_named_after_the_server() {
    let mut rig = convert(pages::vllm("V1", "0.35.0"));
    assert_eq!(rig.feed("acme_queue 5\n").number("acme_queue", &[]), Some(5.0));
}

#[test]
fn the_llama_cpp_schema_of_the_released_manual_gives_what_it_gave() {
    let released = read_fixture("release-0.1.0/llamacpp.yaml");
    for server in ["llamacpp", "my_llama"] {
        let schema = released.replace("server: llamacpp", &format!("server: {server}"));
        let rig = convert_with(users::setup_with(&schema), LLAMA);
        let expected = [
            "inference.engine.stall_time",
            "inference.requests.running",
            "inference.requests.waiting",
            "inference.tokens",
            "infertap.target.info",
            "llamacpp.decode_time",
            "llamacpp.prefill_time",
            &format!("{server}.n_decode"),
        ];
        assert!(expected.iter().all(|name| names(&rig).contains(*name)), "{:?}", names(&rig));
        assert_eq!(rig.number("llamacpp.tokens_predicted", &[]), None);
        assert_eq!(rig.number("inference.tokens", &[("gen_ai.token.type", "output")]), Some(20.0));
        assert_eq!(rig.number("inference.requests.running", &[]), Some(2.0));
    }
}

#[test]
fn a_users_whole_schema_takes_the_place_of_a_newer_built_in_one() {
    let schema = "format: 1\nserver: dynamo\nprefixes: [dynamo_frontend_]\nsections:\n  - families:\n      \
        requests_total: {type: counter, to: inference.requests.finished}\n";
    let page = "dynamo_frontend_requests_total{status=\"error\"} 2\ndynamo_frontend_output_tokens_total 9\n";
    let rig = convert_with(users::setup_with(schema), page);
    assert_eq!(rig.number("inference.requests.finished", &[]), Some(2.0));
    assert_eq!(rig.number("dynamo.output_tokens", &[]), Some(9.0));
}
