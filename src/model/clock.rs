//! Wall-clock time that goes back only when it is told to.
//!
//! A small gap to the system's clock is closed by slewing, as in NTP. A large one is first given time to
//! pass, since a step that is followed and then undone would leave points in the future.

use std::cell::Cell;
use std::time::{Duration, Instant, SystemTime};

use tracing::warn;

use crate::model::Nanos;
use crate::model::time::{SECOND, nanos};

/// While ahead of the system's clock, ours loses one part in this many until the two meet.
const SLEW: Nanos = 10;
/// A greater gap is a step. Slewing closes this one in 10 minutes.
const MAX_GAP: Nanos = 60 * SECOND;
/// A smaller lead is not worth a line in the log.
const MIN_LOGGED_LEAD: Nanos = SECOND;
/// How long a step must last to be believed.
const CONFIRMATION: Nanos = 10 * SECOND;

thread_local! {
    static LAST: Cell<Option<(Instant, Clock)>> = const { Cell::new(None) };
}

#[derive(Debug, Clone, Copy)]
struct Clock {
    time: Nanos,
    state: State,
    /// How long it has been in that state.
    state_age: Nanos,
}

/// Where our time is, compared with the system's.
#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    InStep,
    Ahead,
    FarAhead,
    FarBehind,
}

/// Later than every earlier answer on this thread, since the last [`step_back`].
pub fn now() -> Nanos {
    read().time
}

/// Carries on from the latest time that an earlier process gave out.
pub fn not_before(time: Nanos) {
    let mut clock = read();
    if time > clock.time.saturating_add(MAX_GAP) {
        warn!("the clock is {} behind the times in state_dir", in_words(time - clock.time));
        clock.state = State::FarAhead;
        clock.state_age = CONFIRMATION;
    }
    clock.time = clock.time.max(time);
    LAST.set(Some((Instant::now(), clock)));
}

/// For how long [`step_back`] has been due, if it is.
pub fn far_ahead_for() -> Option<Duration> {
    read().far_ahead_for()
}

/// Returns to the system's time, and gives that.
pub fn step_back() -> Nanos {
    LAST.set(None);
    now()
}

/// A gap between clocks, to the second.
pub fn in_words(gap: Nanos) -> humantime::FormattedDuration {
    humantime::format_duration(Duration::from_secs(gap.saturating_add(SECOND / 2) / SECOND))
}

fn read() -> Clock {
    let instant = Instant::now();
    let system = SystemTime::UNIX_EPOCH.elapsed().map_or(0, nanos);
    let clock = match LAST.get() {
        Some((then, last)) => last.advance(nanos(instant - then), system),
        None => Clock::at(system),
    };
    LAST.set(Some((instant, clock)));
    clock
}

impl Clock {
    fn at(time: Nanos) -> Self {
        Self { time, state: State::InStep, state_age: 0 }
    }

    /// `elapsed` is by the monotonic clock.
    fn advance(self, elapsed: Nanos, system: Nanos) -> Self {
        let steady = self.time.saturating_add(elapsed.max(1));
        let slewed = follow(self.time, elapsed, system);
        let (time, state) = match slewed - system {
            _ if system.saturating_sub(steady) > MAX_GAP => (steady, State::FarBehind),
            lead if lead > MAX_GAP => (slewed, State::FarAhead),
            lead if lead > MIN_LOGGED_LEAD => (slewed, State::Ahead),
            _ => (slewed, State::InStep),
        };
        let state_age = if state == self.state { self.state_age.saturating_add(elapsed) } else { 0 };
        let gap = in_words(time.abs_diff(system));
        match (self.state, state) {
            (_, State::FarBehind) if state_age >= CONFIRMATION => {
                warn!("the system clock has stayed {gap} ahead, so points follow it");
                return Self::at(system);
            }
            (before, after) if before == after => {}
            (_, State::FarBehind) => {
                warn!("the system clock stepped {gap} ahead; points follow only if that lasts")
            }
            (_, State::FarAhead) => {
                warn!("the system clock stepped {gap} back; points follow only if that lasts")
            }
            (State::InStep, State::Ahead) => {
                warn!("the system clock stepped {gap} back; points run slow until the two meet")
            }
            _ => {}
        }
        Self { time, state, state_age }
    }

    fn far_ahead_for(self) -> Option<Duration> {
        if self.state != State::FarAhead {
            return None;
        }
        self.state_age.checked_sub(CONFIRMATION).map(Duration::from_nanos)
    }
}

/// Standing still would give points one timestamp, and backends refuse those.
fn follow(last: Nanos, elapsed: Nanos, system: Nanos) -> Nanos {
    system.max(last.saturating_add((elapsed - elapsed / SLEW).max(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Nanos = 1_800_000_000 * SECOND;
    const EIGHT_HOURS: i64 = 8 * 3600;

    /// Reads the clock each second, while the system's is off by these many seconds.
    fn readings(errors: &[i64]) -> Vec<Clock> {
        let mut clock = Clock::at(START);
        let mut readings = Vec::new();
        for (second, error) in (1..).zip(errors) {
            clock = clock.advance(SECOND, START.saturating_add_signed((second + error) * SECOND as i64));
            readings.push(clock);
        }
        readings
    }

    fn seconds_since_start(errors: &[i64]) -> Vec<u64> {
        readings(errors).iter().map(|clock| (clock.time - START) / SECOND).collect()
    }

    #[test]
    fn follows_a_small_step_forward_at_once() {
        assert_eq!(seconds_since_start(&[0, 30, 30]), [1, 32, 33]);
    }

    #[test]
    fn a_large_step_forward_is_followed_only_if_it_lasts() {
        assert_eq!(seconds_since_start(&[0, EIGHT_HOURS, 0, 0]), [1, 2, 3, 4]);
        assert_eq!(seconds_since_start(&[EIGHT_HOURS; 12])[9..], [10, 28_811, 28_812]);
    }

    #[test]
    fn only_a_large_step_back_that_lasts_makes_ours_due() {
        let is_ever_due =
            |errors: &[i64]| readings(errors).iter().any(|clock| clock.far_ahead_for().is_some());
        assert!(!is_ever_due(&[-59; 100]));
        assert!(!is_ever_due(&[&[-EIGHT_HOURS; 10][..], &[0; 20]].concat()));
        assert!(is_ever_due(&[-EIGHT_HOURS; 11]));
    }

    #[test]
    fn a_stored_time_far_in_the_future_is_left_at_once() {
        let real = now();
        not_before(real + 3600 * SECOND);
        assert!(now() >= real + 3600 * SECOND && far_ahead_for().is_some());
        assert!(step_back() < real + 3600 * SECOND && far_ahead_for().is_none());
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
