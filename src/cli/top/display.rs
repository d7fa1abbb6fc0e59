//! Shows the targets on the terminal or as plain lines, until the run ends.

use std::io::{self, IsTerminal};
use std::rc::Rc;

use super::target_view::{TargetView, TargetViews};
use super::watch::{self, Options};
use super::{plain, terminal};
use crate::engine::setup::Setup;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot write to standard output ({0}); check where it leads")]
    Output(#[from] io::Error),
    #[error("{0}")]
    NeverAnswered(String),
}

/// Runs until `end`, a key, a closed pipe or the last update. Needs a `LocalSet`.
pub async fn run(mut setup: Setup, options: Options, end: impl Future<Output = ()>) -> Result<(), Error> {
    // No spans come here, so no interval should wait for them.
    setup.settings.spans.listen = None;
    let views = TargetViews::default();
    let has_answered = Rc::default();
    let updates = watch::start(setup, options, &views, &has_answered);
    let can_draw = io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let show = async {
        match can_draw.then(terminal::FullScreen::open) {
            Some(Ok(screen)) => screen.show(&views, updates).await,
            _ => plain::show(&views, updates).await,
        }
    };
    let shown = tokio::select! {
        shown = show => shown,
        () = end => Ok(()),
    };
    match shown {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(error) => Err(error.into()),
        Ok(()) if has_answered.get() => Ok(()),
        Ok(()) if views.borrow().is_empty() => {
            Err(Error::NeverAnswered("discovery has not answered".to_owned()))
        }
        Ok(()) => {
            let reason = |view: &TargetView| {
                format!("{} {}", view.label, view.problem.as_deref().unwrap_or("has not answered"))
            };
            Err(Error::NeverAnswered(views.borrow().iter().map(reason).collect::<Vec<_>>().join("\n")))
        }
    }
}
