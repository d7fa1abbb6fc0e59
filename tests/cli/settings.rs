use crate::support::{finish, infertap, run};

#[test]
fn every_example_is_valid_and_prints_to_a_fixed_point() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("printed.yaml");
    for server in ["vllm", "triton", "jetstream", "sglang", "dynamo", "trtllm", "llamacpp", "tgi"] {
        let example = format!("config/{server}.yaml");
        assert_eq!(run(&["config", "check", "--config", &example]).code, Some(0), "{server}");
        let printed = run(&["config", "print", "--config", &example]).stdout;
        std::fs::write(&copy, &printed).unwrap();
        assert_eq!(run(&["config", "print", "--config", copy.to_str().unwrap()]).stdout, printed);
    }
}

#[test]
fn names_that_no_schema_has_are_refused_together() {
    let checked = run(&["config", "check", "--set=metrics.groups.latncy=off", "--set=targets.0.server=vlm"]);
    assert_eq!(checked.code, Some(2));
    assert!(checked.stderr.contains("did you mean latency?"), "{checked:?}");
    assert!(checked.stderr.contains("no schema describes the server \"vlm\""), "{checked:?}");
    let far_from_any = run(&["config", "check", "--set=metrics.groups.gpu=off"]);
    assert!(far_from_any.stderr.contains("no such group; there are "), "{far_from_any:?}");
}

#[test]
fn the_variables_that_kubernetes_injects_are_harmless() {
    let checked = finish(infertap(&["config", "check"]).env("INFERTAP_PORT", "tcp://10.0.0.1:9464"));
    assert_eq!((checked.code, checked.stderr.as_str()), (Some(0), ""));
}

#[test]
fn completions_know_the_commands() {
    assert!(run(&["completions", "bash"]).stdout.contains("doctor"));
}

#[test]
fn a_memory_limit_without_its_unit_draws_a_warning() {
    let warns = |size: &str| {
        let checked = run(&["config", "check", &format!("--set=limits.max_memory={size}")]);
        checked.stderr.contains("limits.max_memory")
    };
    assert_eq!([warns("100"), warns("100MiB")], [true, false]);
}
