//! The cap on the bytes that all requests hold together.

use std::cell::Cell;
use std::marker::PhantomData;

use super::refusal::Fault;

/// Room for others beside one request of the largest size.
const SPARE_BYTES: usize = 4 << 20;

thread_local! {
    /// The runtime has one thread, so this is the process's total.
    static TOTAL: Cell<usize> = const { Cell::new(0) };
}

/// One request's share, given back when dropped.
#[derive(Debug)]
pub struct Reservation {
    bytes: usize,
    max_total: usize,
    same_thread: PhantomData<*const ()>,
}

impl Reservation {
    pub fn new(max_request_bytes: usize) -> Self {
        Self { bytes: 0, max_total: max_request_bytes.saturating_add(SPARE_BYTES), same_thread: PhantomData }
    }

    pub fn resize(&mut self, bytes: usize) -> Result<(), Fault> {
        let total = TOTAL.get() - self.bytes + bytes;
        if bytes > self.bytes && total > self.max_total {
            return Err(Fault::Busy);
        }
        TOTAL.set(total);
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        TOTAL.set(TOTAL.get() - self.bytes);
    }
}
