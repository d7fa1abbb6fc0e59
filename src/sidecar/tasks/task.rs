//! Tasks that end with their owner.

use tokio_util::task::AbortOnDropHandle;

pub type Task = AbortOnDropHandle<()>;

pub fn spawn(work: impl Future<Output = ()> + 'static) -> Task {
    AbortOnDropHandle::new(tokio::task::spawn_local(work))
}
