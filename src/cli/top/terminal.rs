//! Takes over the terminal, reads its keys, and gives it back however the view ends.

use std::io::{self, IsTerminal};
use std::time::Duration;

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use super::screen::{Colors, Screen};
use super::target_view::TargetViews;
use super::watch::Updates;

const KEY_POLL: Duration = Duration::from_millis(40);

pub struct FullScreen(DefaultTerminal);

impl FullScreen {
    pub fn open() -> io::Result<Self> {
        let terminal = ratatui::try_init();
        if terminal.is_err() {
            // Raw mode may be on already.
            ratatui::try_restore().ok();
        }
        terminal.map(Self)
    }

    pub async fn show(mut self, views: &TargetViews, mut updates: Updates) -> io::Result<()> {
        let mut screen = Screen::new(Colors::from_environment());
        let mut is_stale = true;
        // Polling a terminal that has hung up would never return.
        while io::stdout().is_terminal() {
            while event::poll(Duration::ZERO)? {
                is_stale = true;
                let Event::Key(key) = event::read()? else { continue };
                match key.code {
                    KeyCode::Char('q' | 'Q') | KeyCode::Esc => return Ok(()),
                    KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Ok(()),
                    KeyCode::Up | KeyCode::Char('k') => screen.step(-1),
                    KeyCode::Down | KeyCode::Char('j') => screen.step(1),
                    _ => {}
                }
            }
            if std::mem::take(&mut is_stale) {
                self.0.draw(|frame| screen.draw(&views.borrow(), frame))?;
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

impl Drop for FullScreen {
    fn drop(&mut self) {
        // It fails only when the terminal is gone.
        ratatui::try_restore().ok();
    }
}
