//! An executor for HTTP/2 whose tasks end with their connection.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use tokio::task::JoinSet;

/// Dropping this ends every task that its spawners started.
#[derive(Default)]
pub struct Tasks(Rc<RefCell<JoinSet<()>>>);

impl Tasks {
    pub fn spawner(&self) -> Spawner {
        Spawner(Rc::downgrade(&self.0))
    }
}

#[derive(Clone)]
pub struct Spawner(Weak<RefCell<JoinSet<()>>>);

impl<F: Future + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, future: F) {
        let Some(tasks) = self.0.upgrade() else { return };
        let mut tasks = tasks.borrow_mut();
        // Frees the tasks that have ended.
        while tasks.try_join_next().is_some() {}
        tasks.spawn_local(async {
            future.await;
        });
    }
}
