//! Divides the memory limit among targets by max-min fairness: small targets get all that they ask for,
//! and the large ones share the rest equally. So a flood takes memory only from other floods.

/// The program's code, schemas and runtime, and the buffers of its connections.
const BASE_BYTES: usize = 12 << 20;
/// However low the limit, a few ordinary targets work.
const MIN_USABLE_BYTES: usize = 4 << 20;
/// A target up to this size, about three vLLM engines, is never shed.
const SMALL_TARGET_BYTES: usize = 512 << 10;

// These are percentages of the limit less the base.
/// Large targets grow until all targets take this much.
const LARGE_TARGETS_PERCENT: usize = 70;
/// Small targets grow until all targets and queues take this much.
const HELD_PERCENT: usize = 90;
const MIN_QUEUES_PERCENT: usize = 10;
const MIN_BUFFERS_PERCENT: usize = 8;

/// A target is shed only above this percentage of its share, so that small changes shed nothing.
const TOLERATED_PERCENT: usize = 115;

/// The division of the limit at one moment. All figures are in bytes.
#[derive(Debug)]
pub struct Shares {
    usable: usize,
    /// What all targets hold.
    targets: usize,
    largest_target: usize,
    queues: usize,
    /// The most that one target may hold.
    fair_share: usize,
}

impl Shares {
    /// `targets` has what each target holds, and `queues` what waits for backends or for spans.
    pub fn new(limit: usize, mut targets: Vec<usize>, queues: usize) -> Self {
        let usable = limit.saturating_sub(BASE_BYTES).max(MIN_USABLE_BYTES);
        targets.sort_unstable();
        Self {
            usable,
            targets: targets.iter().sum(),
            largest_target: targets.last().copied().unwrap_or_default(),
            queues,
            fair_share: water_level(&targets, percent(usable, LARGE_TARGETS_PERCENT)).max(SMALL_TARGET_BYTES),
        }
    }

    pub fn held(&self) -> usize {
        self.targets + self.queues
    }

    /// How large a target that now holds `own` may become.
    pub fn allowance(&self, own: usize) -> usize {
        let others = self.targets.saturating_sub(own);
        let unclaimed = percent(self.usable, LARGE_TARGETS_PERCENT).saturating_sub(others);
        let as_large_target = self.fair_share.min(unclaimed / 3 * 2);
        let free = percent(self.usable, HELD_PERCENT).saturating_sub(self.held());
        as_large_target.max(SMALL_TARGET_BYTES).min(own + free)
    }

    /// The size to shed a target to, if it holds too much.
    pub fn shed_to(&self, own: usize) -> Option<usize> {
        if own > percent(self.fair_share, TOLERATED_PERCENT) { Some(self.fair_share) } else { None }
    }

    /// For all queues together.
    pub fn queue_room(&self) -> usize {
        let unclaimed = percent(self.usable, LARGE_TARGETS_PERCENT).saturating_sub(self.targets);
        unclaimed.max(percent(self.usable, MIN_QUEUES_PERCENT))
    }

    /// For all buffers together.
    pub fn buffer_room(&self) -> usize {
        let unclaimed = self.usable.saturating_sub(self.held() + self.largest_target / 2);
        unclaimed.max(percent(self.usable, MIN_BUFFERS_PERCENT))
    }
}

fn percent(bytes: usize, percent: usize) -> usize {
    (bytes / 100).saturating_mul(percent)
}

/// The greatest size to which targets can be cut so that they fit in `capacity`, with half as much again
/// to spare: planning or exporting a target takes that much for a moment.
fn water_level(ascending: &[usize], mut capacity: usize) -> usize {
    for (index, size) in ascending.iter().enumerate() {
        let level = capacity / (2 * (ascending.len() - index) + 1) * 2;
        if *size >= level {
            return level;
        }
        capacity -= size;
    }
    capacity.saturating_mul(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;
    const VLLM: usize = 130 << 10;

    /// Each target in turn takes what it may of what it wants, for several rounds.
    fn settle(limit: usize, wanted: &[usize]) -> Vec<usize> {
        let mut held = vec![0; wanted.len()];
        for turn in (0..wanted.len()).cycle().take(wanted.len() * 3) {
            let allowance = Shares::new(limit, held.clone(), 0).allowance(held[turn]);
            held[turn] = wanted[turn].min(allowance).max(held[turn]);
            assert!(BASE_BYTES + held.iter().sum::<usize>() <= limit);
            let shares = Shares::new(limit, held.clone(), 0);
            for size in &mut held {
                *size = shares.shed_to(*size).unwrap_or(*size);
            }
        }
        held
    }

    #[test]
    fn floods_that_came_first_leave_room_for_ordinary_targets() {
        let wanted = [vec![usize::MAX; 8], vec![VLLM; 100]].concat();
        let held = settle(64 * MIB, &wanted);
        assert_eq!(held[8..], wanted[8..]);
        assert!(held[..8].iter().all(|flood| *flood > MIB), "{held:?}");
    }

    #[test]
    fn what_fits_is_not_limited() {
        for (limit, wanted) in [(192 * MIB, vec![VLLM; 1000]), (102 * MIB, vec![256 * VLLM])] {
            assert_eq!(settle(limit, &wanted), wanted);
        }
    }

    #[test]
    fn of_too_many_ordinary_targets_the_first_stay_whole() {
        let held = settle(64 * MIB, &[VLLM; 500]);
        assert_eq!(held[..300], [VLLM; 300]);
        assert_eq!(held[499], 0);
    }
}
