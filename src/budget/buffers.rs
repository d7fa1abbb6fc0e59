//! Lends memory to pages, span uploads and answers while they are in transit.
//!
//! A buffer takes only its own size, so one that stalls holds up no other while there is room. When there
//! is none, a new buffer waits for the others to finish. If they do not, the largest is shed.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

/// Waiting is counted in ticks and not by the clock, so that a busy thread makes no buffer look stalled.
const TICK: Duration = Duration::from_millis(10);
/// A buffer may keep others waiting this long.
const GRACE_TICKS: u64 = 25;
/// Buffers up to this size have spare room of their own, so that they never wait for large ones.
const SMALL_BYTES: usize = 256 << 10;
const SPARE_BYTES: usize = 4 << 20;

thread_local! {
    /// The runtime has one thread, so these are all of the process's buffers.
    static BUFFERS: RefCell<Buffers> = const {
        RefCell::new(Buffers { held: Vec::new(), room: usize::MAX, ticks: 0, last_tick: None })
    };
}

/// Sets how many bytes all buffers may take together.
pub fn set_buffer_room(bytes: usize) {
    BUFFERS.with_borrow_mut(|buffers| buffers.room = bytes);
}

/// Each pool has a cap of its own, which holds even without a memory limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pool {
    Pages,
    Spans,
    Answers,
}

/// The buffer can never fit, or was shed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OverBudget;

/// One buffer's bytes, given back when it is dropped.
#[derive(Debug)]
pub struct Reservation(Rc<Buffer>);

#[derive(Debug)]
struct Buffer {
    pool: Pool,
    pool_cap: usize,
    bytes: Cell<usize>,
    first_tick: Cell<u64>,
    is_shed: Cell<bool>,
    shed: Notify,
}

impl Reservation {
    /// It starts empty. `pool_cap` bounds the pool's buffers together, but not one that is alone.
    pub fn new(pool: Pool, pool_cap: usize) -> Self {
        Self(Rc::new(Buffer {
            pool,
            pool_cap,
            bytes: 0.into(),
            first_tick: 0.into(),
            is_shed: false.into(),
            shed: Notify::new(),
        }))
    }

    /// Waits until the buffer may hold at least `bytes`. Safe to cancel.
    pub async fn grow_to(&self, bytes: usize) -> Result<(), OverBudget> {
        while bytes > self.0.bytes.get() {
            if self.0.is_shed.get() {
                return Err(OverBudget);
            }
            if BUFFERS.with_borrow_mut(|buffers| buffers.try_grow(&self.0, bytes))?.is_pending() {
                sleep(TICK).await;
            }
        }
        Ok(())
    }

    /// Runs the work that fills or empties the buffer, and cancels it if the buffer is shed.
    pub async fn unless_shed<T>(&self, work: impl Future<Output = T>) -> Result<T, OverBudget> {
        tokio::select! {
            biased;
            output = work => Ok(output),
            () = self.0.shed.notified() => Err(OverBudget),
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // At the thread's end the list may be gone already.
        BUFFERS.try_with(|buffers| buffers.borrow_mut().held.retain(|held| !Rc::ptr_eq(held, &self.0))).ok();
    }
}

struct Buffers {
    held: Vec<Rc<Buffer>>,
    room: usize,
    /// Advances only while some buffer waits.
    ticks: u64,
    last_tick: Option<Instant>,
}

impl Buffers {
    fn try_grow(&mut self, buffer: &Rc<Buffer>, bytes: usize) -> Result<Poll<()>, OverBudget> {
        let (room, pool_cap) = if bytes <= SMALL_BYTES {
            (self.room, buffer.pool_cap.saturating_add(SPARE_BYTES))
        } else {
            (self.room - SPARE_BYTES.min(self.room / 8), buffer.pool_cap)
        };
        if bytes > room {
            return Err(OverBudget);
        }
        let mut others = 0;
        let mut others_in_pool = 0;
        for other in self.held.iter().filter(|other| !Rc::ptr_eq(other, buffer)) {
            others += other.bytes.get();
            if other.pool == buffer.pool {
                others_in_pool += other.bytes.get();
            }
        }
        if others_in_pool > 0 && others_in_pool.saturating_add(bytes) > pool_cap {
            self.tick(|other| other.pool == buffer.pool);
            return Ok(Poll::Pending);
        }
        if others > room - bytes {
            self.tick(|_| true);
            return Ok(Poll::Pending);
        }
        if buffer.bytes.replace(bytes) == 0 {
            buffer.first_tick.set(self.ticks);
            self.held.push(Rc::clone(buffer));
        }
        Ok(Poll::Ready(()))
    }

    /// Sheds at most one buffer in a tick: the largest that is in the way and has had its grace.
    fn tick(&mut self, is_in_the_way: impl Fn(&Buffer) -> bool) {
        if self.last_tick.is_some_and(|last| last.elapsed() < TICK) {
            return;
        }
        self.last_tick = Some(Instant::now());
        self.ticks += 1;
        let overdue = self.held.iter().filter(|buffer| self.ticks - buffer.first_tick.get() > GRACE_TICKS);
        if let Some(largest) =
            overdue.filter(|buffer| is_in_the_way(buffer)).max_by_key(|buffer| buffer.bytes.get())
        {
            largest.is_shed.set(true);
            largest.shed.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::task::{JoinHandle, spawn_local, yield_now};

    use super::*;

    const MIB: usize = 1 << 20;

    fn local(test: impl Future<Output = ()>) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        tokio::task::LocalSet::new().block_on(&runtime, test);
    }

    async fn stalled(pool: Pool, bytes: usize) -> JoinHandle<Result<(), OverBudget>> {
        let reservation = Reservation::new(pool, usize::MAX);
        reservation.grow_to(bytes).await.unwrap();
        spawn_local(async move { reservation.unless_shed(pending()).await })
    }

    #[test]
    fn only_when_room_runs_out_is_the_largest_stalled_buffer_shed() {
        local(async {
            set_buffer_room(16 * MIB);
            let smaller = stalled(Pool::Pages, 3 * MIB).await;
            let largest = stalled(Pool::Spans, 8 * MIB).await;
            let page = Reservation::new(Pool::Pages, usize::MAX);
            page.grow_to(3 * MIB).await.unwrap();
            Reservation::new(Pool::Pages, usize::MAX).grow_to(SMALL_BYTES).await.unwrap();
            assert_eq!(page.grow_to(17 * MIB).await, Err(OverBudget));
            yield_now().await;
            assert!(!largest.is_finished());

            page.grow_to(6 * MIB).await.unwrap();
            assert_eq!(largest.await.unwrap(), Err(OverBudget));
            assert!(!smaller.is_finished());
        });
    }

    #[test]
    fn buffers_that_finish_take_turns_and_none_is_shed() {
        local(async {
            let turns = [(); 40].map(|()| {
                spawn_local(async {
                    let reservation = Reservation::new(Pool::Pages, 3 * MIB);
                    reservation.grow_to(2 * MIB).await?;
                    assert_eq!(BUFFERS.with_borrow(|buffers| buffers.held.len()), 1);
                    reservation.unless_shed(sleep(TICK)).await
                })
            });
            for turn in turns {
                assert_eq!(turn.await.unwrap(), Ok(()));
            }
        });
    }
}
