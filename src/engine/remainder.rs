//! Counts the requests that a server loses sight of, as vLLM does when a client hangs up.
//!
//! The lost requests are those started, less those finished, less those still open. A server goes on counting
//! while it writes its page, so one page can be off in either direction. Three scrapes give bounds that hold
//! however each is torn, because the two counts only grow:
//!
//! - at least: started on the first, less open on the second, less finished on the third;
//! - at most: started on the third, less finished on the second.
//!
//! Only what the lower bound proves is counted.

use crate::state::record;

/// A running total as the server shows it.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    pub level: f64,
    /// What the latest scrape counted.
    pub gain: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LostRequests {
    started: f64,
    finished: f64,
    /// Started on the page before the last, less open on the last.
    closed: f64,
    /// How many of the server's losses have been counted, or may date from before we watched it.
    accounted: f64,
}

impl LostRequests {
    /// Takes a scrape, and returns how many more requests it proves lost.
    pub fn update(state: &mut Option<Self>, started: Progress, finished: Progress, open: f64) -> f64 {
        let carries_on = |last: &Self| {
            last.started + started.gain == started.level && last.finished + finished.gain == finished.level
        };
        let is_new_server = started.gain == started.level && finished.gain == finished.level;
        let last = match *state {
            Some(last) if carries_on(&last) => last,
            _ if is_new_server => Self { started: 0.0, finished: 0.0, closed: 0.0, accounted: 0.0 },
            _ => {
                // Any open request may have started or not, so all of the difference is put down to the past.
                // After a count that jumped, not even that is trusted until the next page.
                let accounted = if state.is_none() { started.level - finished.level } else { f64::MAX };
                *state = Some(Self {
                    started: started.level,
                    finished: finished.level,
                    closed: f64::MIN,
                    accounted,
                });
                return 0.0;
            }
        };
        let at_least = last.closed - finished.level;
        let at_most = started.level - last.finished;
        let accounted = last.accounted.min(at_most);
        let proven = (at_least - accounted).max(0.0);
        *state = Some(Self {
            started: started.level,
            finished: finished.level,
            closed: last.started - open,
            accounted: accounted + proven,
        });
        proven
    }

    /// Returns how many more are lost if the last page was whole, and had no open request.
    pub fn settle(&mut self) -> f64 {
        let lost = (self.started - self.finished - self.accounted).max(0.0);
        self.accounted += lost;
        lost
    }
}

impl From<LostRequests> for record::LostRequests {
    fn from(LostRequests { started, finished, closed, accounted }: LostRequests) -> Self {
        Self { started, finished, closed, accounted }
    }
}

impl From<record::LostRequests> for LostRequests {
    fn from(record::LostRequests { started, finished, closed, accounted }: record::LostRequests) -> Self {
        Self { started, finished, closed, accounted }
    }
}
