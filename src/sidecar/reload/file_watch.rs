//! Waits for the settings file to change, without polling where the system can tell us.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::sleep;

/// An editor saves in several steps.
const DEBOUNCE: Duration = Duration::from_millis(100);
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

/// Begins to watch at once, so a change between this call and the wait is not missed. Without a file,
/// the wait never ends.
pub fn changed(file: Option<&Path>) -> impl Future<Output = ()> + use<> {
    let watch = file.map(|file| (file.to_owned(), fingerprint(file), events::Events::of(file, steps(file))));
    async move {
        let Some((file, before, events)) = watch else { return std::future::pending().await };
        let notified = match events {
            Ok(events) => until_saved(&events).await,
            Err(error) => Err(error),
        };
        if let Err(error) = notified {
            tracing::debug!("cannot be told of changes to the settings ({error}), so they are polled");
            poll_until_saved(&file, before).await;
        }
    }
}

/// What a change to the file says about its writer.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    /// It has written, and may write more. Half a file can be valid.
    Written,
    /// It has closed the file, or put another in its place.
    Finished,
    Other,
}

/// Returns once the file has changed, no writer is part of the way through it, and it has been left alone.
async fn until_saved(events: &events::Events) -> io::Result<()> {
    let mut is_being_written = false;
    let mut change = events.next().await?;
    loop {
        is_being_written = change == Change::Written || (is_being_written && change == Change::Other);
        tokio::select! {
            biased;
            next = events.next() => change = next?,
            () = sleep(DEBOUNCE), if !is_being_written => return Ok(()),
        }
    }
}

/// Polling cannot see a close, so it waits for a changed file to stay the same.
async fn poll_until_saved(file: &Path, before: Option<Fingerprint>) {
    let mut last = before;
    loop {
        sleep(POLL_INTERVAL).await;
        let now = fingerprint(file);
        if now != before && now == last {
            return;
        }
        last = now;
    }
}

/// A file's inode, size, and time of change in seconds and nanoseconds.
type Fingerprint = (u64, u64, i64, i64);

fn fingerprint(file: &Path) -> Option<Fingerprint> {
    let metadata = file.metadata().ok()?;
    Some((metadata.ino(), metadata.size(), metadata.ctime(), metadata.ctime_nsec()))
}

/// Resolves the path as the kernel does. Returns each entry, as folder and name, whose replacement would
/// change what the path leads to: the symbolic links on the way, such as a ConfigMap's `..data`, and the
/// last entry.
fn steps(file: &Path) -> Vec<(PathBuf, OsString)> {
    let reversed = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let mut folder = PathBuf::from(".");
    let mut unresolved = reversed(file);
    let mut steps = Vec::new();
    while steps.len() < MAX_LINKS
        && let Some(name) = unresolved.pop()
    {
        let entry = folder.join(&name);
        match entry.read_link() {
            Ok(link) => unresolved.extend(reversed(&link)),
            Err(_) if entry.is_dir() && !unresolved.is_empty() => {
                folder = entry;
                continue;
            }
            Err(_) => unresolved.clear(),
        }
        steps.push((folder.clone(), name));
    }
    steps
}

#[cfg(target_os = "linux")]
mod events {
    use std::ffi::OsString;
    use std::io;
    use std::mem::MaybeUninit;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use tokio::net::unix::pipe;

    use super::Change;

    pub struct Events {
        /// Not a pipe, but it is read like one, and tokio's general wrapper needs `unsafe`.
        source: pipe::Receiver,
        names: Vec<(i32, OsString)>,
    }

    fn change_of(flags: ReadFlags) -> Change {
        // After an overflow, the close may be among the events that were lost.
        let finished =
            ReadFlags::CLOSE_WRITE | ReadFlags::CREATE | ReadFlags::MOVED_TO | ReadFlags::QUEUE_OVERFLOW;
        if flags.contains(ReadFlags::MODIFY) {
            Change::Written
        } else if flags.intersects(finished) {
            Change::Finished
        } else {
            Change::Other
        }
    }

    impl Events {
        pub fn of(file: &Path, steps: Vec<(PathBuf, OsString)>) -> io::Result<Self> {
            let source = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
            // On the file itself, since its folder sees nothing when it alone is mounted. It may be absent.
            let written = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE;
            inotify::add_watch(&source, file, written | WatchFlags::ATTRIB).ok();
            let replaced = written | WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::MOVE_SELF;
            let names = steps
                .into_iter()
                .map(|(folder, name)| Ok((inotify::add_watch(&source, folder, replaced)?, name)));
            Ok(Self {
                names: names.collect::<io::Result<_>>()?,
                source: pipe::Receiver::from_owned_fd_unchecked(source)?,
            })
        }

        /// The changes that one read brings, as one. Safe to cancel.
        pub async fn next(&self) -> io::Result<Change> {
            let find_ours = || {
                let mut buffer = [MaybeUninit::uninit(); 1024];
                let mut reader = inotify::Reader::new(&self.source, &mut buffer);
                let mut found = None;
                loop {
                    let event = reader.next()?;
                    let is_ours = event.file_name().is_none_or(|name| {
                        self.names
                            .iter()
                            .any(|(watch, ours)| *watch == event.wd() && ours.as_bytes() == name.to_bytes())
                    });
                    if is_ours {
                        found = match change_of(event.events()) {
                            Change::Other => found.or(Some(Change::Other)),
                            change => Some(change),
                        };
                    }
                    if let Some(change) = found
                        && reader.is_buffer_empty()
                    {
                        return Ok(change);
                    }
                }
            };
            loop {
                self.source.readable().await?;
                match self.source.try_io(find_ours) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    outcome => return outcome,
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod events {
    use std::io;

    use super::Change;

    pub enum Events {}

    impl Events {
        pub fn of<Steps>(_: &std::path::Path, _: Steps) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub async fn next(&self) -> io::Result<Change> {
            match *self {}
        }
    }
}
