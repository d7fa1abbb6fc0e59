//! Takes over the terminal, reads its keys, and gives it back however the view ends.

use std::io::{self, IsTerminal};
use std::time::Duration;

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use super::Boards;
use super::screen::View;
use super::watch::Updates;

const KEY_POLL: Duration = Duration::from_millis(40);

pub struct Screen(DefaultTerminal);

impl Screen {
    pub fn open() -> io::Result<Self> {
        ratatui::try_init().map(Self).inspect_err(|_| _ = ratatui::try_restore())
    }

    pub async fn show(mut self, boards: &Boards, mut updates: Updates) -> io::Result<()> {
        let mut view = View::new(std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty()));
        let mut is_stale = true;
        // Polling a terminal that has hung up would never return.
        while io::stdout().is_terminal() {
            while event::poll(Duration::ZERO)? {
                is_stale = true;
                let Event::Key(key) = event::read()? else { continue };
                match key.code {
                    KeyCode::Char('q' | 'Q') | KeyCode::Esc => return Ok(()),
                    KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Ok(()),
                    KeyCode::Up | KeyCode::Char('k') => view.step(-1),
                    KeyCode::Down | KeyCode::Char('j') => view.step(1),
                    _ => {}
                }
            }
            if std::mem::take(&mut is_stale) {
                self.0.draw(|frame| view.draw(&boards.borrow(), frame))?;
            }
            match tokio::time::timeout(KEY_POLL, updates.recv()).await {
                Ok(None) => return Ok(()),
                Ok(Some(_)) => is_stale = true,
                Err(_) => {}
            }
        }
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // It fails only when the terminal is gone.
        ratatui::try_restore().ok();
    }
}
