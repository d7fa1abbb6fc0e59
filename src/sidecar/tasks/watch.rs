//! Waits for the settings file to change, without polling where the system can tell us.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::sleep;

/// An editor saves in several steps.
const SETTLE: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_secs(2);
/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

/// Begins to watch at once, so a change between this call and the wait is not missed.
pub fn changed(file: Option<&Path>) -> impl Future<Output = ()> + use<> {
    let watch = file.map(|file| (file.to_owned(), fingerprint(file), events::Events::of(file, steps(file))));
    async move {
        let Some((file, before, events)) = watch else { return std::future::pending().await };
        if let Err(error) = async { events?.next().await }.await {
            tracing::debug!("cannot be told of changes to the settings ({error}), so they are polled");
            while fingerprint(&file) == before {
                sleep(POLL).await;
            }
        }
        sleep(SETTLE).await;
    }
}

fn fingerprint(file: &Path) -> Option<(u64, u64, i64, i64)> {
    file.metadata().ok().map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()))
}

/// Each entry, as folder and name, whose replacement would change what the path leads to: the
/// symbolic links on the way, such as a ConfigMap's `..data`, and the last one.
fn steps(file: &Path) -> Vec<(PathBuf, OsString)> {
    let backwards = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut folder, mut ahead, mut steps) = (PathBuf::from("."), backwards(file), Vec::new());
    while let Some(name) = ahead.pop().filter(|_| steps.len() < MAX_LINKS) {
        let entry = folder.join(&name);
        match entry.read_link() {
            Ok(link) => ahead.extend(backwards(&link)),
            Err(_) if entry.is_dir() && !ahead.is_empty() => {
                folder = entry;
                continue;
            }
            Err(_) => ahead.clear(),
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
                    if self.names.iter().any(|it| it.0 == event.wd() && it.1.as_bytes() == name.to_bytes()) {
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
