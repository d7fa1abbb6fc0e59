//! A live view of model servers: a screen on a terminal, plain lines anywhere else.

mod board;
pub mod command;
mod figure;
mod plain;
mod screen;
mod terminal;
#[cfg(test)]
mod tests;
mod watch;

use std::cell::RefCell;
use std::io::{self, IsTerminal};
use std::rc::Rc;

use board::Board;
pub use watch::Pace;

use crate::engine::setup::Setup;

/// One for each target, shared between its watcher and the display.
type Boards = Rc<RefCell<Vec<Board>>>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot write to standard output ({0}); check where it leads")]
    Output(#[from] io::Error),
    #[error("{0}")]
    NeverRead(String),
}

/// Runs until `end`, a key, a closed pipe or the last update. Needs a `LocalSet`.
pub async fn run(mut setup: Setup, pace: Pace, end: impl Future<Output = ()>) -> Result<(), Error> {
    // No spans come here, so no interval should wait for them.
    setup.settings.spans.listen = None;
    let boards = setup.settings.targets.iter().map(|target| Board::new(&target.url, pace.window));
    let boards = Rc::new(RefCell::new(boards.collect()));
    let updates = watch::start(setup, pace, &boards);
    let is_capable = io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|it| it != "dumb");
    let show = async {
        match is_capable.then(terminal::Screen::open) {
            Some(Ok(screen)) => screen.show(&boards, updates).await,
            _ => plain::show(&boards, updates).await,
        }
    };
    let shown = tokio::select! {
        shown = show => shown,
        () = end => Ok(()),
    };
    match shown {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(error) => Err(error.into()),
        Ok(()) if boards.borrow().iter().any(|board| board.was_read) => Ok(()),
        Ok(()) => {
            let why = |board: &Board| {
                format!("{} {}", board.url, board.trouble.as_deref().unwrap_or("has not answered"))
            };
            Err(Error::NeverRead(boards.borrow().iter().map(why).collect::<Vec<_>>().join("\n")))
        }
    }
}
