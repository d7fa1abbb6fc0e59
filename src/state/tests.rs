//! Folders that release 0.1.0 left when it was killed: as they are, and with forged records.

mod upgrade;

use std::collections::BTreeMap;
use std::path::Path;

use super::disk::Folder;
use super::{Disk, Stale, Store, Writer, envelope, record, seal};
use crate::config::Layout;
use crate::engine::tests::{fixture, number, setup};
use crate::export::Route;
use crate::model::time::SECOND;
use crate::model::{Nanos, Snapshot, Value, names};
use crate::scrape::{Description, Scrape};
use crate::sidecar::pipeline::Pipeline;

const SETTINGS: &str = "
targets: [{url: 'http://127.0.0.1:18765/metrics'}]
exporters:
  - {endpoint: 'http://127.0.0.1:18766', compression: none, temporality: delta, histograms: exponential}
  - {endpoint: 'http://127.0.0.1:18766', compression: none}
";

type Files = BTreeMap<String, Vec<u8>>;

fn files_of(server: &str) -> Files {
    let entries = fixture(&format!("state-1/{server}")).read_dir().unwrap().map(Result::unwrap);
    entries
        .map(|entry| (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap()))
        .collect()
}

fn folder_with(files: &Files, path: &Path) -> Box<dyn Disk> {
    let mut folder = Folder::lock(path).unwrap().unwrap();
    for (name, bytes) in files {
        folder.write(name, bytes).unwrap();
    }
    Box::new(folder)
}

/// Restarts on the files, scrapes the server's next page and exports.
fn carry_on(files: &Files) -> (Pipeline, Nanos) {
    let (setup, path) = (setup(SETTINGS), tempfile::tempdir().unwrap());
    let (store, stored) = Store::open(folder_with(files, path.path())).unwrap();
    let mut pipeline = Pipeline::new(setup.clone());
    let now =
        pipeline.restore(Writer::new(store).0, stored, &setup.settings.exporters, 0).saturating_add(SECOND);
    pipeline.reload(setup.clone(), now);
    let key = Description::fixed(&setup.settings.targets[0]).key;
    let scrape = Scrape::of_page(&files["next.prom"], "text/plain");
    pipeline.handle_scrape(key, scrape, now).unwrap().outcome.unwrap();
    pipeline.export(now);
    (pipeline, now)
}

fn snapshot(pipeline: &Pipeline, layout: Layout) -> Snapshot {
    pipeline.live_targets().next().unwrap().engine.snapshot(layout, 0)
}

#[test]
fn format_1_is_read_and_its_totals_carry_on() {
    // The counter on the next page, less that on the first page that the killed sidecar read.
    for (server, name, attribute, expected) in [
        ("vllm", names::TOKENS, ("gen_ai.token.type", "output"), 2699.0 - 151.0),
        ("jetstream", names::FINISHED, (names::MODEL, "gemma_7b"), 187.0 - 21.0),
        ("triton", names::FINISHED, (names::MODEL, "llm_stream"), 79.0 - 25.0),
    ] {
        let (pipeline, now) = carry_on(&files_of(server));
        assert_eq!(pipeline.status(now).dropped, BTreeMap::new(), "{server}");
        assert_eq!(number(&snapshot(&pipeline, Layout::Explicit), name, &[attribute]), Some(expected));
        let left = usize::from(server == "vllm");
        assert!(
            pipeline.status(now).exporters.iter().all(|exporter| exporter.queued_requests == left + 1),
            "{server}"
        );
    }
}

/// Under changed settings, streams that the first page lacks would be taken for switched off.
#[test]
fn an_upgrade_is_not_taken_for_a_change_of_settings() {
    let mut files = files_of("vllm");
    files.insert("next.prom".into(), b"vllm:num_requests_running 0\n".into());
    let snapshot = snapshot(&carry_on(&files).0, Layout::Explicit);
    assert!(number(&snapshot, names::TOKENS, &[("gen_ai.token.type", "output")]) > Some(0.0));
}

#[test]
fn a_forged_record_with_a_true_checksum_spoils_no_export() {
    const EDGES: [&[u8]; 4] = [
        &[0xfe, 0xff, 0xff, 0xff, 0x0f],
        &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1],
        &[1],
        &[0],
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for server in ["vllm", "jetstream", "triton"].repeat(100) {
        let mut files = files_of(server);
        files.retain(|name, _| !name.ends_with(".1"));
        let kind = if random.u8(..4) == 0 { "exporter-0" } else { "target" };
        let (name, file) = files.iter_mut().find(|(name, _)| name.starts_with(kind)).unwrap();
        let mut content = envelope::open(file).unwrap().content.to_vec();
        let at = random.usize(..content.len());
        content.splice(at..=at, EDGES[random.usize(..EDGES.len())].iter().copied());
        *file = seal(name, 1, &content);

        let (pipeline, now) = carry_on(&files);
        refused += usize::from(pipeline.status(now).dropped.contains_key("state_record_damaged"));
        for layout in [Layout::Explicit, Layout::Exponential, Layout::Server] {
            for point in snapshot(&pipeline, layout).points {
                let (counts, zeros) = match &point.value {
                    Value::Histogram(histogram) => (&histogram.counts, 0),
                    Value::Exponential(histogram) => (&histogram.counts, histogram.zeros),
                    Value::Gauge(_) | Value::Counter(_) => continue,
                };
                let in_buckets = counts.iter().copied().fold(zeros, u64::saturating_add);
                assert_eq!(in_buckets, point.value.totals().unwrap().count, "{point:?}");
            }
        }
    }
    assert!((30..270).contains(&refused), "{refused} of 300 were refused");
}

#[test]
fn a_folder_that_is_marked_stale_gives_no_totals_and_is_then_trusted_again() {
    for (mark, requests) in [(Stale::Totals, 2), (Stale::TotalsAndRequests, 0)] {
        let path = tempfile::tempdir().unwrap();
        let (mut store, _) = Store::open(folder_with(&files_of("vllm"), path.path())).unwrap();
        store.disk.mark(mark).unwrap();
        drop(store);
        let (store, stored) = Store::open(folder_with(&Files::new(), path.path())).unwrap();
        assert!(stored.targets.is_empty());
        assert_eq!(
            stored.exporters.values().map(|exporter| exporter.requests.len()).sum::<usize>(),
            requests
        );
        assert_eq!(store.disk.stale().unwrap(), Stale::Nothing);
    }
}

#[test]
fn numbers_at_the_ceiling_overflow_nothing() {
    let path = tempfile::tempdir().unwrap();
    let (mut store, _) = Store::open(folder_with(&Files::new(), path.path())).unwrap();
    let exporter = record::Exporter { next_sequence: u64::MAX, exported: Nanos::MAX, ..Default::default() };
    store.save_exporter(0, &exporter);
    store.save_exporter(u64::MAX - 1, &exporter);
    for sequence in 0..2 {
        store.save_request(
            0,
            sequence,
            &record::Request { time: Nanos::MAX, items: u64::MAX, ..Default::default() },
        );
    }
    let mut files = files_of("triton");
    files.retain(|name, _| !name.starts_with("exporter"));
    files.extend(
        store.disk.list().unwrap().into_iter().map(|name| (name.clone(), store.disk.read(&name).unwrap())),
    );

    let (mut pipeline, now) = carry_on(&files);
    pipeline.retire(|_| true, now);
    assert_eq!(pipeline.status(now).dropped["state_record_damaged"], 2);
    assert_eq!(pipeline.exporters.routes(), [1, 0].map(Route::Metrics));
}
