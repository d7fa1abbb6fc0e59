//! The fault test's steps on the targets' side: failovers, changed URLs, clocks and the state folder.
//!
//! Where no sidecar could know an amount, such as what a replica served before its first scrape, a step
//! serves nothing. Everything else must arrive.

use proptest::prelude::*;

use super::world::World;
use crate::engine::setup::Setup;
use crate::model::Nanos;
use crate::model::time::SECOND;
use crate::scrape::{TargetKeys, discovery};

const HOUR: Nanos = 3600 * SECOND;

#[derive(Debug, Clone)]
pub enum TargetFault {
    FailOver { server: usize, minutes_old: u64, requests: u64 },
    ClockStepsForward,
    ClockStepsForwardAndBack { then: Then },
    ReadOnlyFolder { then: Then },
    DeletedFolder,
}

/// What the sidecar does before a fault is over.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Then {
    CarriesOn,
    IsKilled,
}

pub fn target_fault(servers: usize) -> impl Strategy<Value = TargetFault> {
    let then = || prop_oneof![Just(Then::CarriesOn), Just(Then::IsKilled)];
    prop_oneof![
        4 => (0..servers, 10..2000_u64, prop_oneof![0..20_u64, 0..1_000_000_u64])
            .prop_map(|(server, minutes_old, requests)| TargetFault::FailOver { server, minutes_old, requests }),
        1 => Just(TargetFault::ClockStepsForward),
        1 => then().prop_map(|then| TargetFault::ClockStepsForwardAndBack { then }),
        1 => then().prop_map(|then| TargetFault::ReadOnlyFolder { then }),
        1 => Just(TargetFault::DeletedFolder),
    ]
}

impl World {
    /// `all_targets` names every server. Long faults bring it back first: a removed target is soon forgotten.
    pub fn suffer(&mut self, fault: &TargetFault, all_targets: &Setup) {
        let is_long = !matches!(fault, TargetFault::FailOver { .. });
        if is_long && !(0..self.servers.len()).all(|server| self.is_watched(server)) {
            self.reload_urls(all_targets);
        }
        match *fault {
            TargetFault::FailOver { server, minutes_old, requests } => {
                self.fail_over(server, minutes_old, requests)
            }
            TargetFault::ClockStepsForward => self.now += 8 * HOUR,
            TargetFault::ClockStepsForwardAndBack { then } => self.step_forward_and_back(then),
            TargetFault::ReadOnlyFolder { then } => self.make_read_only_for_a_while(then),
            TargetFault::DeletedFolder => {
                self.heal();
                self.disk.contents().files.clear();
                self.heal();
            }
        }
    }

    /// Reloads, and follows each server to its new target. A handover is two writes, and is not killed between them.
    pub fn reload_urls(&mut self, setup: &Setup) {
        let descriptions = discovery::fixed(&setup.settings);
        let before = self.keys_of_servers();
        let is_handover = descriptions.iter().any(|new| before.iter().all(|old| old.url != new.key));
        if is_handover {
            self.write_all();
        }
        self.reload(setup);
        if is_handover {
            self.write_all();
        }
        self.follow_servers(before);
    }

    fn keys_of_servers(&self) -> Vec<TargetKeys> {
        self.servers.iter().map(|(key, _)| self.pipeline.targets[key].keys).collect()
    }

    fn follow_servers(&mut self, before: Vec<TargetKeys>) {
        let descriptions = discovery::fixed(&self.setup.settings);
        for ((key, _), old) in self.servers.iter_mut().zip(before) {
            if let Some(description) = descriptions.iter().find(|new| new.has_server_of(old)) {
                *key = self.pipeline.key_of(description).unwrap();
            }
        }
    }

    fn fail_over(&mut self, server: usize, minutes_old: u64, requests: u64) {
        if !self.is_watched(server) {
            return;
        }
        self.write_all();
        self.scrape_one(server);
        self.servers[server].1.replace_with_replica(self.now - minutes_old * 60 * SECOND, requests);
        self.scrape_one(server);
        self.write_all();
    }

    fn step_forward_and_back(&mut self, then: Then) {
        self.heal();
        self.now += 8 * HOUR;
        self.round(2);
        self.deliver();
        if then == Then::IsKilled {
            self.restart_sidecar();
        }
        self.serve(1);
        self.scrape();
        assert!(self.pipeline.has_empty_queues(self.now));
        self.pipeline.step_back(self.now, self.now - 8 * HOUR);
        self.now -= 8 * HOUR;
        self.write_all();
        if then == Then::IsKilled {
            self.restart_sidecar();
        }
        self.deliver();
        for backend in self.backends.values_mut() {
            backend.end_streams();
        }
        assert!(self.pipeline.exporters.last_export() < self.now + HOUR, "points are still ahead");
    }

    fn make_read_only_for_a_while(&mut self, then: Then) {
        self.heal();
        self.round(1);
        self.disk.contents().is_read_only = true;
        self.round(2);
        self.deliver();
        assert!(self.pipeline.status(self.now).state_dir_error.is_some());
        self.disk.contents().is_read_only = false;
        if then == Then::IsKilled {
            let before = self.keys_of_servers();
            self.restart_sidecar();
            self.follow_servers(before);
        }
        self.heal();
    }
}
