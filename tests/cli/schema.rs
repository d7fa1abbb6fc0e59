use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::canned::Canned;
use crate::support::{Finished, finish, infertap, run};

const JETSTREAM: &str =
    "jetstream_prefill_backlog_size{id=\"h\"} 0\njetstream_slots_available_percentage{id=\"h\"} 1\n";

fn parsed(finished: &Finished) -> Value {
    let answer: Value = serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished:?}"));
    assert_eq!(answer["format"], 1);
    answer
}

fn answer(args: &[&str]) -> Value {
    let finished = run(&[&["schema"], args, &["--json"]].concat());
    assert_eq!(finished.code, Some(0), "{finished:?}");
    parsed(&finished)
}

/// Checks a page that comes on standard input.
fn check(page: &str, flags: &[&str]) -> Finished {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, page).unwrap();
    finish(infertap(&[&["schema", "check", "-"], flags].concat()).stdin(file.reopen().unwrap()))
}

/// Answers `/version` and any other path, until the test ends.
fn serve(page: &'static str, version: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/metrics", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            let body = if head.starts_with("GET /version ") { version } else { page };
            write!(
                &stream,
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .ok();
        }
    });
    url
}

#[test]
fn a_triton_release_goes_by_either_name() {
    let shown = answer(&["show", "triton", "24.10"]);
    assert_eq!(shown, answer(&["show", "triton", "2.51.0"]));
    let has = |name: &str| shown["families"].as_array().unwrap().iter().any(|family| family["name"] == name);
    assert!(has("nv_inference_pending_request_count") && !has("nv_model_load_duration_secs"));
}

#[test]
fn diff_names_renames_and_what_is_gained_and_lost() {
    let diff = answer(&["diff", "vllm", "0.10.2", "0.35.0"]);
    let rename = json!({"from": "vllm:gpu_cache_usage_perc", "to": ["vllm:kv_cache_usage_perc"]});
    assert!(diff["renamed"].as_array().unwrap().contains(&rename));
    assert!(diff["gained"].as_array().unwrap().contains(&json!("vllm.admission_rejections")));
    assert_eq!(diff["lost"], json!([]));
}

#[test]
fn text_fits_a_hundred_columns() {
    let commands: [&[&str]; 5] = [
        &["list"],
        &["show", "vllm"],
        &["show", "triton"],
        &["diff", "vllm", "0.6.4", "0.99"],
        &["diff", "triton", "26.08", "19.01"],
    ];
    let printed = commands.map(|args| run(&[&["schema"], args].concat()));
    for finished in printed.into_iter().chain([check("nv_cpu_utilization 0\n", &[])]) {
        assert!(finished.stdout.lines().count() > 5, "{finished:?}");
        assert_eq!(finished.stdout.lines().find(|line| line.chars().count() > 100), None);
    }
}

#[test]
fn bad_usage_exits_2_with_the_remedy() {
    let mistakes: [(&[&str], &str); 5] = [
        (&["show", "vlm"], "there are vllm, triton"),
        (&["show", "vllm", "latest"], "write one like"),
        (&["diff", "vllm", "0.2", "0.11"], "the oldest known release"),
        (&["show", "vllm", "0.11", "--variant", "V0"], "it has V1, Ray, NIM"),
        (&["check", "-", "--server", "vlm"], "there are vllm, triton"),
    ];
    for (args, remedy) in mistakes {
        let finished = run(&[&["schema"], args].concat());
        assert!(finished.code == Some(2) && finished.stderr.contains(remedy), "{finished:?}");
    }
}

#[test]
fn check_fails_for_a_missing_family_and_not_for_an_unknown_one() {
    let whole = check(&format!("{JETSTREAM}jetstream_novelty 1\n"), &["--json"]);
    assert_eq!((whole.code, &parsed(&whole)["unmapped"]), (Some(0), &json!(["jetstream_novelty"])));
    let pinned = check(JETSTREAM, &["--json", "--server", "jetstream", "--version", "2024-06-12"]);
    assert_eq!(
        (pinned.code, &parsed(&pinned)["missing"]),
        (Some(1), &json!(["jetstream_slots_used_percentage"]))
    );
}

#[test]
fn check_and_doctor_name_an_undeclared_label_without_failing() {
    let page = JETSTREAM.replace("id=", "tenant=\"t\",id=");
    let checked = check(&page, &["--json"]);
    assert_eq!((checked.code, &parsed(&checked)["undeclared_labels"]), (Some(0), &json!(["tenant"])));
    assert!(check(&page, &[]).stdout.contains("tenant"));
    let server = Canned::pages(move |_| page.clone());
    let doctor = run(&["doctor", &server.metrics_url(), "--otlp-endpoint", &server.url]);
    assert!(doctor.code == Some(0) && doctor.stdout.contains("kept as attributes: tenant"), "{doctor:?}");
}

#[test]
fn check_takes_a_list_of_names_and_types() {
    let listed = check("# names\njetstream_slots_available_percentage gauge\n", &["--json"]);
    assert_eq!(
        (listed.code, &parsed(&listed)["missing"]),
        (Some(1), &json!(["jetstream_prefill_backlog_size"]))
    );
}

#[test]
fn check_fails_when_statistics_are_off() {
    let checked = check("python_info 1\n", &[]);
    assert!(checked.code == Some(1) && checked.stdout.contains("--disable-log-stats"), "{checked:?}");
}

#[test]
fn check_fails_for_what_is_no_page() {
    for finished in [check("<html>", &[]), check("", &[]), run(&["schema", "check", "absent.prom"])] {
        assert_eq!((finished.code, finished.stdout.as_str()), (Some(1), ""), "{finished:?}");
    }
}

#[test]
fn check_asks_a_live_server_for_its_version() {
    let url =
        serve("vllm:num_requests_running{model_name=\"m\",engine=\"0\"} 0\n", r#"{"version":"0.10.1"}"#);
    let checked = run(&["schema", "check", &url, "--json"]);
    let answer = parsed(&checked);
    assert_eq!((checked.code, &answer["version"]), (Some(1), &json!("0.10.1")));
    assert!(answer["missing"].as_array().unwrap().contains(&json!("vllm:gpu_cache_usage_perc")));
}

#[test]
fn check_names_the_switches_that_close_a_port() {
    // Bound and not listening, so nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let checked = run(&["schema", "check", &format!("http://{}/metrics", socket.local_addr().unwrap())]);
    assert!(checked.code == Some(1) && checked.stderr.contains("--allow-metrics=false"), "{checked:?}");
}

#[test]
fn the_users_schemas_apply_and_their_mistakes_are_placed() {
    let folder = tempfile::tempdir().unwrap();
    let (file, dirs) =
        (folder.path().join("acme.yaml"), format!("--set=schemas.dirs={}", folder.path().display()));
    let schema = "format: 1\nserver: acme\nprefixes: [acme_]\nsections:\n  - families:\n      \
        queue: {type: gauge, to: inference.requests.waiting}\n";
    std::fs::write(&file, schema).unwrap();
    assert_eq!(answer(&["list", &dirs])["servers"].as_array().unwrap().last().unwrap()["server"], "acme");
    assert_eq!(answer(&["show", "acme", &dirs])["metrics"][0]["name"], "inference.requests.waiting");
    assert_eq!(parsed(&check("acme_other 1\n", &[&dirs, "--json"]))["missing"], json!(["acme_queue"]));
    std::fs::write(&file, schema.replace("waiting", "wating")).unwrap();
    let refused = run(&["schema", "list", &dirs]);
    assert!(refused.code == Some(2) && refused.stderr.contains("acme.yaml:6: no metric"), "{refused:?}");
}
