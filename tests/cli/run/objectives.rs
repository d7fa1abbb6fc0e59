//! Objectives, from the settings to the backend.

use super::trio;

#[test]
fn each_finished_request_is_judged_by_the_objectives_of_its_model() {
    // Every request takes half a second.
    let objectives = "objectives=[{name: loose, duration: 1s, target: 0.9}, {name: strict, duration: 100ms}, \
                      {name: other, models: [another], duration: 1s}]";
    let (server, backend, sidecar) = trio(&[objectives]);
    for _ in 0..3 {
        server.serve(1);
        sidecar.flush();
    }
    sidecar.stop();

    let latest = |metric: &str, objective: &str| {
        let points = backend.named(metric).into_iter().rev();
        let mut points = points.filter(|point| point.attributes["inference.slo.name"] == objective);
        let is_of_all = |criterion: &String| criterion == "all";
        Some(
            points.find(|point| point.attributes.get("inference.slo.criterion").is_none_or(is_of_all))?.value,
        )
    };
    let of = |objective| {
        ["judged", "met", "target"].map(|name| latest(&format!("inference.slo.{name}"), objective))
    };
    assert_eq!(of("loose"), [3.0, 3.0, 0.9].map(Some));
    assert_eq!(of("strict"), [3.0, 0.0, 0.99].map(Some));
    assert_eq!(of("other"), [None; 3]);
}
