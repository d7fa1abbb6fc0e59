//! The buffers for pages, which all targets share.
//!
//! A scrape takes one only once its answer begins, and gives it back when the page is handled. So targets that
//! answer promptly all use the same one, which stays in the CPU's cache, and one that has yet to answer holds
//! none.

use std::cell::RefCell;

const MAX_BUFFERS: usize = 8;
const MAX_BUFFER_BYTES: usize = 2 << 20;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn take() -> Vec<u8> {
    SPARE.with_borrow_mut(Vec::pop).unwrap_or_default()
}

pub fn give_back(buffer: Vec<u8>) {
    SPARE.with_borrow_mut(|spare| {
        if spare.len() < MAX_BUFFERS && (1..=MAX_BUFFER_BYTES).contains(&buffer.capacity()) {
            spare.push(buffer);
        }
    });
}
