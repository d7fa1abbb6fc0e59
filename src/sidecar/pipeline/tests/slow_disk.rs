use super::world::{Reply, World, setup};
use crate::export::Next;
use crate::model::time::SECOND;

#[test]
fn a_request_is_not_sent_until_it_is_written() {
    let mut world = World::new(&setup(&[]));
    world.disk_is_slow = true;
    world.round(3);
    assert!(!world.attempt(0, Reply::Accept) && !world.attempt(1, Reply::Accept));
    assert!(world.pipeline.exporters.undelivered(world.now)[0].contains("state_dir is too slow"));
    world.write_all();
    world.deliver();
    world.assert_exact("once written");
}

#[test]
fn a_removed_target_stays_until_its_last_deltas_are_written() {
    let mut world = World::new(&setup(&["exporters=[{endpoint: 'delta:1', temporality: delta}]"]));
    world.serve(5);
    world.scrape();
    world.disk_is_slow = true;
    world.pipeline.retire(|_| true, world.now);
    for _ in 0..3 {
        world.now += 3600 * SECOND;
        world.export();
    }
    world.write(1);
    world.restart_sidecar();
    world.heal();
    world.assert_exact("killed with the deltas unwritten");
}

#[test]
fn a_disk_that_hangs_stops_no_scrape_and_no_push_and_is_used_again_afterwards() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let mut world = World::new(&setup(&[]));
    let writer = world.pipeline.writer.clone().unwrap();
    let worker = world.worker.take().unwrap();
    std::thread::spawn(|| worker.run());

    // Every operation on the disk blocks for as long as this is held.
    let disk = world.disk.clone();
    let blocked = disk.contents();
    for _ in 0..5 {
        world.round(2);
    }
    let route = world.pipeline.exporters.routes()[0];
    if let Next::WaitForDisk { writer, slot, sequence } = world.pipeline.exporters.next(route) {
        runtime.block_on(writer.wait_until_sendable(slot, sequence));
    }
    world.pipeline.exporters.abandon_attempts(route);
    world.deliver();
    world.assert_exact("while it hangs");
    assert!(world.pipeline.status(world.now).state_dir_error.unwrap().contains("does not respond"));
    runtime.block_on(writer.wait_until_written());

    drop(blocked);
    while writer.error().is_some() {
        std::thread::yield_now();
    }
    runtime.block_on(writer.wait_until_written());
    world.serve(1);
    world.restart_sidecar();
    world.heal();
    world.assert_exact("killed after it recovered");
}
