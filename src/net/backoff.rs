//! How long to wait before the next attempt: exponential back-off with jitter.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(5);
/// A longer `Retry-After` is cut to this.
const LONGEST_ASKED: Duration = Duration::from_secs(300);

#[derive(Debug, Clone)]
pub struct Backoff {
    /// The next wait lies between this and twice this.
    floor: Duration,
}

impl Backoff {
    pub fn new() -> Self {
        Self { floor: SHORTEST }
    }

    /// `after` is the least that the server asked for.
    pub fn next(&mut self, after: Option<Duration>) -> Duration {
        let floor = self.floor;
        self.floor = (floor * 2).min(LONGEST / 2);
        // Jitter goes on top of the server's delay too, or a whole fleet would return at once.
        floor.max(after.unwrap_or_default().min(LONGEST_ASKED)) + floor.mul_f64(fastrand::f64())
    }

    pub fn reset(&mut self) {
        self.floor = SHORTEST;
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grows_with_jitter_to_five_seconds_and_starts_over() {
        fastrand::seed(1);
        let mut backoff = Backoff::new();
        let waits: Vec<u128> = (0..40).map(|_| backoff.next(None).as_millis()).collect();
        for (wait, floor) in waits.iter().zip([250, 500, 1000, 2000].into_iter().chain([2500; 36])) {
            assert!((floor..=2 * floor).contains(wait), "{waits:?}");
        }
        assert!(waits[4..].iter().any(|wait| *wait < 3000) && waits.iter().any(|wait| *wait > 4500));
        backoff.reset();
        assert!(backoff.next(None).as_millis() <= 500);
    }

    #[test]
    fn waits_as_long_as_the_server_asks_within_reason() {
        assert_eq!(Backoff::new().next(Some(Duration::from_secs(30))).as_secs(), 30);
        assert_eq!(Backoff::new().next(Some(Duration::MAX)).as_secs(), 300);
        assert!(Backoff::new().next(Some(Duration::ZERO)) >= SHORTEST);
    }
}
