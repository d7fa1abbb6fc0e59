//! Wall-clock time that never goes back. It follows a forward step of the system's clock at once, and slews
//! after a backward one.

use std::cell::Cell;
use std::time::{Instant, SystemTime};

use crate::model::Nanos;
use crate::model::time::nanos;

/// While ahead of the system's clock, ours runs slow by one part in this many: a step back of 10 s takes 100
/// s to absorb.
const SLEW: Nanos = 10;

thread_local! {
    static LAST: Cell<Option<(Instant, Nanos)>> = const { Cell::new(None) };
}

/// Later than every earlier answer on this thread.
pub fn now() -> Nanos {
    let instant = Instant::now();
    let system = SystemTime::UNIX_EPOCH.elapsed().map_or(0, nanos);
    let now = LAST.get().map_or(system, |(then, last)| follow(last, nanos(instant - then), system));
    LAST.set(Some((instant, now)));
    now
}

/// Makes every later answer exceed `time`, such as the last timestamp that an earlier process exported.
pub fn not_before(time: Nanos) {
    LAST.set(Some((Instant::now(), now().max(time))));
}

/// The time after `last`. It always advances, since backends refuse two points of a series with one
/// timestamp.
fn follow(last: Nanos, elapsed: Nanos, system: Nanos) -> Nanos {
    system.max(last.saturating_add((elapsed - elapsed / SLEW).max(1)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::time::SECOND;

    #[test]
    fn follows_a_step_forward_at_once() {
        assert_eq!(follow(100 * SECOND, SECOND, 500 * SECOND), 500 * SECOND);
    }

    #[test]
    fn after_a_step_back_keeps_moving_and_meets_the_system_again() {
        let (mut ours, mut system) = (1000 * SECOND, 990 * SECOND);
        for _ in 0..101 {
            system += SECOND;
            let next = follow(ours, SECOND, system);
            assert!(next - ours >= SECOND * 9 / 10);
            ours = next;
        }
        assert_eq!(ours, system);
    }
}
