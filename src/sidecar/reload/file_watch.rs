//! Waits for the settings file to change, without polling where the system can tell us.

use std::ffi::OsString;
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
            Ok(events) => events.next().await,
            Err(error) => Err(error),
        };
        if let Err(error) = notified {
            tracing::debug!("cannot be told of changes to the settings ({error}), so they are polled");
            while fingerprint(&file) == before {
                sleep(POLL_INTERVAL).await;
            }
        }
        sleep(DEBOUNCE).await;
    }
}

fn fingerprint(file: &Path) -> Option<(u64, u64, i64, i64)> {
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

    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
    use tokio::net::unix::pipe;

    pub struct Events {
        /// Not a pipe, but it is read like one, and tokio's general wrapper needs `unsafe`.
        source: pipe::Receiver,
        names: Vec<(i32, OsString)>,
    }

    impl Events {
        pub fn of(file: &Path, steps: Vec<(PathBuf, OsString)>) -> io::Result<Self> {
            let source = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
            // On the file itself, since its folder sees nothing when it alone is mounted. It may be absent.
            inotify::add_watch(&source, file, WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB).ok();
            let replaced = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::MOVE_SELF;
            let names = steps
                .into_iter()
                .map(|(folder, name)| Ok((inotify::add_watch(&source, folder, replaced)?, name)));
            Ok(Self {
                names: names.collect::<io::Result<_>>()?,
                source: pipe::Receiver::from_owned_fd_unchecked(source)?,
            })
        }

        pub async fn next(&self) -> io::Result<()> {
            let find_ours = || {
                let mut buffer = [MaybeUninit::uninit(); 1024];
                let mut reader = inotify::Reader::new(&self.source, &mut buffer);
                loop {
                    let event = reader.next()?;
                    let Some(name) = event.file_name() else { return Ok(()) };
                    if self
                        .names
                        .iter()
                        .any(|(watch, ours)| *watch == event.wd() && ours.as_bytes() == name.to_bytes())
                    {
                        return Ok(());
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

    pub enum Events {}

    impl Events {
        pub fn of<Steps>(_: &std::path::Path, _: Steps) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub async fn next(&self) -> io::Result<()> {
            match *self {}
        }
    }
}
