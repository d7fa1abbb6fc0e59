//! A queue of log lines, capped in bytes, and the thread that writes them.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The thread does little more than call `write`.
const STACK_BYTES: usize = 128 << 10;

pub struct LineQueue {
    shared: Arc<Shared>,
    max_bytes: usize,
}

#[derive(Default)]
struct Shared {
    /// Never held during a write.
    state: Mutex<State>,
    /// Signalled when a line is queued, and when one is written.
    changed: Condvar,
}

#[derive(Default)]
struct State {
    lines: VecDeque<Vec<u8>>,
    /// Of the queued lines and the one that is being written.
    unwritten_bytes: usize,
    /// Lines that did not fit, or whose write failed.
    dropped: u64,
}

impl LineQueue {
    /// The thread runs until the process ends.
    pub fn spawn(output: impl Write + Send + 'static, max_bytes: usize) -> io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let for_thread = Arc::clone(&shared);
        let thread = std::thread::Builder::new().name("log".to_owned()).stack_size(STACK_BYTES);
        thread.spawn(move || for_thread.write_lines(output))?;
        Ok(Self { shared, max_bytes })
    }

    /// Never waits for the output: a line that does not fit is dropped and counted.
    pub fn push(&self, line: &[u8]) {
        let mut state = self.shared.lock();
        if state.unwritten_bytes + line.len() > self.max_bytes {
            state.dropped += 1;
            return;
        }
        state.unwritten_bytes += line.len();
        state.lines.push_back(line.to_vec());
        self.shared.changed.notify_all();
    }

    pub fn dropped(&self) -> u64 {
        self.shared.lock().dropped
    }

    /// Waits until every queued line is written, or for `timeout`.
    pub fn flush(&self, timeout: Duration) {
        let is_behind = |state: &mut State| state.unwritten_bytes > 0;
        drop(self.shared.changed.wait_timeout_while(self.shared.lock(), timeout, is_behind));
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_line(&self) -> Vec<u8> {
        let mut state = self.lock();
        loop {
            if let Some(line) = state.lines.pop_front() {
                return line;
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Each line gets a write of its own, so that another writer to the same pipe does not split it.
    fn write_lines(&self, mut output: impl Write) {
        let mut has_warned = false;
        loop {
            let line = self.next_line();
            let result = output.write_all(&line);
            let mut state = self.lock();
            state.unwritten_bytes -= line.len();
            if result.is_err() {
                state.dropped += 1;
            }
            let has_caught_up = result.is_ok() && state.lines.is_empty();
            let dropped = state.dropped;
            drop(state);
            if has_caught_up && dropped > 0 && !has_warned {
                has_warned = true;
                tracing::warn!(
                    "{dropped} log lines were dropped; check the program that reads standard error"
                );
            }
            self.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    #[test]
    fn behind_a_full_pipe_lines_are_kept_up_to_the_cap_and_the_rest_are_counted() {
        let larger_than_a_pipe = "x".repeat(4 << 20) + "\n";
        let (reader, writer) = io::pipe().unwrap();
        let queue = LineQueue::spawn(writer, larger_than_a_pipe.len() + 4).unwrap();
        for line in [&larger_than_a_pipe, "a\n", "b\n", "c\n", "d\n"] {
            queue.push(line.as_bytes());
        }
        queue.flush(Duration::from_millis(10));
        assert_eq!(queue.dropped(), 2);

        let mut lines = BufReader::new(reader).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap().len(), 4 << 20);
        queue.flush(LONG);
        queue.push(b"e\n");
        assert_eq!(lines.take(3).collect::<Vec<_>>(), ["a", "b", "e"]);
    }

    #[test]
    fn a_line_that_cannot_be_written_is_counted() {
        let no_room: [u8; 0] = [];
        let queue = LineQueue::spawn(io::Cursor::new(no_room), 100).unwrap();
        queue.push(b"a\n");
        queue.flush(LONG);
        assert_eq!(queue.dropped(), 1);
    }
}
