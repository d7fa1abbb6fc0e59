//! The metrics made from servers' pages, and their bucket bounds.

use super::{Lines, RECORDING, assert_still_offered, json_output, walk};

/// Between them, these server releases give every metric of release 0.1.0.
const SERVER_RELEASES: &[&str] = &[
    "vllm 0.6.2",
    "vllm 0.6.4",
    "vllm 0.19.0",
    "vllm 0.35.0 --variant NIM",
    "triton 1.13.0",
    "triton 2.72.0",
    "jetstream 2025-04-14",
    "sglang 1.0.1",
];

#[test]
fn server_metrics_with_their_kinds_and_units() {
    let mut offered = Lines::new();
    for release in SERVER_RELEASES {
        let command = format!("schema show --json {release}");
        let shown = json_output(&command.split(' ').collect::<Vec<_>>());
        for metric in shown["metrics"].as_array().unwrap() {
            offered.insert(["name", "type", "unit"].map(|key| metric[key].as_str().unwrap()).join(" "));
        }
    }
    assert_still_offered("server-metrics", &offered);
}

/// A line holds a whole list, so a bound can be neither added nor removed.
#[test]
fn bucket_bounds() {
    let mut offered = Lines::new();
    walk("", &json_output(&["convert", RECORDING]), &mut |_, metric| {
        if let Some(name) = metric["name"].as_str()
            && name.starts_with("gen_ai.server.")
        {
            let bounds = metric["histogram"]["dataPoints"][0]["explicitBounds"].as_array().unwrap();
            let bounds: Vec<_> = bounds.iter().map(|bound| bound.as_f64().unwrap().to_string()).collect();
            offered.insert(format!("{name} {}", bounds.join(" ")));
        }
    });
    assert_still_offered("bucket-bounds", &offered);
}
