//! Lines on standard output, whose reader may be slow, stuck or gone.

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::Outcome;

#[derive(Default)]
pub struct Lines {
    /// A write cannot be taken back, so one that outlasts its attempt is waited for by the next.
    unfinished: Option<Writing>,
}

struct Writing {
    line: Arc<Vec<u8>>,
    done: oneshot::Receiver<io::Result<()>>,
}

impl Lines {
    pub async fn write(
        &mut self,
        sink: impl Write + Send + 'static,
        mut line: Vec<u8>,
        deadline: Instant,
    ) -> Outcome {
        line.push(b'\n');
        let retry = |cause| Outcome::Unconfirmed { cause, after: None };
        match timeout_at(deadline, self.write_once(sink, Arc::new(line))).await {
            Ok(Ok(())) => Outcome::Accepted,
            Ok(Err(error)) if error.kind() == ErrorKind::BrokenPipe => Outcome::Rejected {
                cause: "standard output is closed; check the program that reads it".to_owned(),
            },
            Ok(Err(error)) => {
                retry(format!("cannot write to standard output ({error}); check where it leads"))
            }
            Err(_) => retry("standard output is blocked; check the program that reads it".to_owned()),
        }
    }

    async fn write_once(
        &mut self,
        mut sink: impl Write + Send + 'static,
        line: Arc<Vec<u8>>,
    ) -> io::Result<()> {
        let is_repeat = self.unfinished.as_ref().is_some_and(|writing| writing.line == line);
        let earlier = self.finish().await;
        if is_repeat {
            return earlier;
        }
        let (report, done) = oneshot::channel();
        let bytes = Arc::clone(&line);
        // Not the runtime's pool, whose shutdown would wait for a blocked write.
        std::thread::Builder::new()
            .spawn(move || report.send(sink.write_all(&bytes).and_then(|()| sink.flush())))?;
        self.unfinished = Some(Writing { line, done });
        self.finish().await
    }

    async fn finish(&mut self) -> io::Result<()> {
        let Some(writing) = &mut self.unfinished else { return Ok(()) };
        let result = (&mut writing.done).await;
        self.unfinished = None;
        result.map_err(io::Error::other)?
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn within(millis: u64) -> Instant {
        Instant::now() + Duration::from_millis(millis)
    }

    #[tokio::test]
    async fn a_line_that_blocks_is_written_once() {
        let (reader, writer) = io::pipe().unwrap();
        let (mut lines, long) = (Lines::default(), vec![b'x'; 4 << 20]);
        let outcome = lines.write(writer.try_clone().unwrap(), long.clone(), within(20)).await;
        assert!(matches!(outcome, Outcome::Unconfirmed { .. }), "{outcome:?}");

        let reader = std::thread::spawn(|| io::read_to_string(reader).unwrap());
        assert_eq!(lines.write(writer.try_clone().unwrap(), long, within(60_000)).await, Outcome::Accepted);
        assert_eq!(lines.write(writer, b"next".to_vec(), within(60_000)).await, Outcome::Accepted);
        assert_eq!(reader.join().unwrap().lines().map(str::len).collect::<Vec<_>>(), [4 << 20, 4]);
    }

    #[tokio::test]
    async fn a_closed_pipe_is_final() {
        let (_, writer) = io::pipe().unwrap();
        let outcome = Lines::default().write(writer, vec![b'x'; 4 << 20], within(60_000)).await;
        assert!(matches!(outcome, Outcome::Rejected { .. }), "{outcome:?}");
    }
}
