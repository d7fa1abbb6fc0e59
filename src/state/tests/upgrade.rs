//! Upgrades, rollbacks, and records that this release cannot read.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use prost::Message;

use super::{Files, files_of};
use crate::state::{Copies, Disk, Store, Stored, envelope, record};

/// A folder in memory.
#[derive(Clone, Default)]
struct TestDisk {
    files: Arc<Mutex<Files>>,
    /// The process is killed after this many more changes.
    changes_left: Arc<Mutex<Option<u32>>>,
    fails_to_read: bool,
}

impl TestDisk {
    fn with(files: &Files) -> Self {
        Self { files: Arc::new(Mutex::new(files.clone())), ..Self::default() }
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap()
    }

    fn open(&self) -> (Store, Stored) {
        Store::open(Box::new(self.clone())).unwrap()
    }

    fn change(&self, change: impl FnOnce(&mut Files)) -> io::Result<()> {
        let mut changes_left = self.changes_left.lock().unwrap();
        if *changes_left != Some(0) {
            *changes_left = changes_left.map(|left| left - 1);
            change(&mut self.files());
        }
        Ok(())
    }
}

impl Disk for TestDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.files().keys().cloned().collect())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        if self.fails_to_read { Err(io::ErrorKind::TimedOut.into()) } else { Ok(self.files()[name].clone()) }
    }

    fn write(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.change(|files| {
            files.insert(name.into(), bytes.into());
        })
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        self.change(|files| {
            let file = files.remove(from).unwrap();
            files.insert(to.into(), file);
        })
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.change(|files| {
            files.remove(name);
        })
    }
}

fn records_of_0_1_0() -> Files {
    let mut files = files_of("vllm");
    files.remove("next.prom");
    files
}

fn upgraded() -> Files {
    let disk = TestDisk::with(&records_of_0_1_0());
    disk.open();
    disk.files().clone()
}

/// Format 2 with a request for each exporter, a stale target and a departed one; and format 1 beside it.
fn rolled_back() -> Files {
    let disk = TestDisk::with(&records_of_0_1_0());
    let (mut store, stored) = disk.open();
    let stale = record::Target { label: "stale".into(), ..Default::default() };
    for key in stored.targets.into_keys().chain([7]) {
        store.save_target(key, &stale, Copies::Both);
    }
    for slot in stored.exporters.into_keys() {
        store.save_request(
            slot,
            0,
            &record::Request { time: 1, items: 1, payload: vec![slot as u8], export: None },
        );
    }
    let mut files = disk.files().clone();
    files.extend(records_of_0_1_0());
    files
}

#[test]
fn an_upgrade_leaves_no_file_that_0_1_0_would_touch() {
    let files = upgraded();
    assert_eq!(files.len(), records_of_0_1_0().len());
    assert!(files.keys().all(|name| name.ends_with(".v2")), "{:?}", files.keys());
    assert_eq!(TestDisk::with(&files).open().1, TestDisk::with(&records_of_0_1_0()).open().1);
}

#[test]
fn after_a_rollback_format_1_has_the_totals_and_both_formats_have_requests() {
    let (_, old) = TestDisk::with(&records_of_0_1_0()).open();
    let (_, merged) = TestDisk::with(&rolled_back()).open();
    assert_eq!(merged.targets, old.targets);
    assert_eq!(merged.exporters.len(), 2);
    for (slot, exporter) in &merged.exporters {
        let payloads: Vec<_> = exporter.requests.values().map(|request| &request.payload).collect();
        assert_eq!(payloads, [&vec![*slot as u8], &old.exporters[slot].requests[&0].payload]);
        let expected = old.exporters[slot].state.clone().unwrap();
        assert_eq!(exporter.state, Some(record::Exporter { next_sequence: 2, ..expected }));
    }
}

#[test]
fn a_migration_that_is_killed_at_any_step_is_finished_by_the_next_start() {
    for files in [records_of_0_1_0(), rolled_back()] {
        let (_, expected) = TestDisk::with(&files).open();
        for steps in 0.. {
            let disk = TestDisk::with(&files);
            *disk.changes_left.lock().unwrap() = Some(steps);
            disk.open();
            let was_killed = disk.changes_left.lock().unwrap().take() == Some(0);
            assert!(disk.open().1 == expected, "killed after {steps} steps");
            if !was_killed {
                assert!(steps > 10);
                break;
            }
        }
    }
}

#[test]
fn records_that_are_newer_or_fail_to_be_read_are_never_deleted_or_overwritten() {
    for files in [records_of_0_1_0(), upgraded()] {
        let mut newer = files.clone();
        for (name, file) in &mut newer {
            *file = envelope::seal(3, 1, name.as_bytes());
        }
        for disk in [TestDisk::with(&newer), TestDisk { fails_to_read: true, ..TestDisk::with(&files) }] {
            let before = disk.files().clone();
            let (mut store, stored) = disk.open();
            assert_eq!((stored, store.damaged_records), (Stored::default(), 8));
            store.save_target(0x3c97_90bb_c9ee_e7d5, &record::Target::default(), Copies::Both);
            store.save_exporter(0, &record::Exporter::default());
            store.save_request(0, 0, &record::Request::default());
            store.remove_request(1, 0);
            let after = disk.files();
            for (name, file) in before {
                let kept = after.get(&format!("{name}.kept-1")).or(after.get(&name));
                assert!(kept == Some(&file), "{name}");
            }
        }
    }
}

#[test]
fn a_field_from_a_later_release_is_skipped() {
    let request = record::Request { time: 1, items: 2, payload: vec![3], export: None };
    let mut content = request.encode_to_vec();
    prost::encoding::string::encode(99, &"later".to_owned(), &mut content);
    let files = Files::from([("request-0.0.v2".into(), envelope::seal(2, 0, &content))]);
    assert_eq!(TestDisk::with(&files).open().1.exporters[&0].requests[&0], request);
}
