use super::world::{World, setup};

/// Two exports delivered and one waiting.
fn midway() -> World {
    let mut world = World::new(&setup(&[]));
    world.round(2);
    world.round(2);
    world.deliver();
    world.round(3);
    world
}

fn damage(world: &mut World, is_chosen: impl Fn(&str) -> bool) {
    for (_, bytes) in world.disk.contents().files.iter_mut().filter(|(name, _)| is_chosen(name)) {
        bytes.truncate(30);
    }
    world.restart_sidecar();
    assert!(world.dropped("state_record_damaged") > 0);
    world.scrape();
    world.serve(1);
    world.heal();
}

#[test]
fn any_one_damaged_file_costs_nothing_unless_it_is_an_unsent_delta() {
    let names: Vec<String> = midway().disk.contents().files.keys().cloned().collect();
    assert_eq!(names.len(), 8, "{names:?}");
    for name in names {
        let mut world = midway();
        damage(&mut world, |chosen| chosen == name);
        let lost = if name.starts_with("request-1") { 3 } else { 0 };
        assert_eq!(world.backends["delta"].tokens(), f64::from(7 * (8 - lost)), "{name}");
        assert_eq!(world.backends["cumulative"].tokens(), 56.0, "{name}");
    }
}

#[test]
fn losing_both_copies_of_a_checkpoint_counts_nothing_twice() {
    for kind in ["target", "exporter"] {
        let mut world = midway();
        damage(&mut world, |name| name.starts_with(kind));
        world.assert_exact(kind);
    }
}

#[test]
fn a_full_disk_is_reported_stops_nothing_and_is_recovered_from() {
    let mut world = midway();
    world.disk.contents().is_full = true;
    world.round(4);
    world.deliver();
    world.assert_exact("while full");
    assert!(world.pipeline.status(world.now).state_dir_error.unwrap().contains("Free some space"));
    world.disk.contents().is_full = false;
    world.round(1);
    assert_eq!(world.pipeline.status(world.now).state_dir_error, None);
    world.serve(6);
    world.restart_sidecar();
    world.heal();
    world.assert_exact("after it");
}

#[test]
fn a_kill_while_the_disk_is_full_counts_nothing_twice() {
    let mut world = midway();
    world.disk.contents().is_full = true;
    world.round(4);
    world.deliver();
    world.disk.contents().is_full = false;
    world.restart_sidecar();
    world.heal();
    world.assert_exact("killed while full");
}

/// The files of the delta exporter's requests cannot be read at one start, and can at the next.
fn miss_requests_once(world: &mut World, before_next_start: impl FnOnce(&mut World), names: Vec<String>) {
    assert!(!names.is_empty() && names.iter().all(|name| world.disk.contents().files.contains_key(name)));
    world.disk.contents().unreadable = names;
    world.restart_sidecar();
    before_next_start(world);
    world.disk.contents().unreadable.clear();
    world.restart_sidecar();
}

fn requests_of_deltas(world: &World) -> Vec<String> {
    world.disk.contents().files.keys().filter(|name| name.starts_with("request-1")).cloned().collect()
}

#[test]
fn a_request_that_could_not_be_read_is_sent_by_a_later_start_unless_it_was_merged() {
    for is_merged in [false, true] {
        let mut world = midway();
        world.round(4);
        let names = requests_of_deltas(&world);
        if is_merged {
            world.now += 3600 * crate::model::time::SECOND;
            world.export();
        }
        miss_requests_once(&mut world, |_| {}, names);
        world.heal();
        world.assert_exact(if is_merged { "merged" } else { "kept" });
    }
}

#[test]
fn a_request_that_could_not_be_read_leaves_with_its_exporter() {
    let mut world = midway();
    let names = requests_of_deltas(&world);
    let mut without = setup(&[]);
    without.settings.exporters.pop();
    miss_requests_once(&mut world, |world| world.reload(&without), names.clone());
    assert_eq!(
        requests_of_deltas(&world),
        names.iter().map(|name| format!("{name}.kept-1")).collect::<Vec<_>>()
    );
    assert_eq!(world.dropped("exporter_removed"), 0);
}
