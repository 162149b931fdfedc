//! Taking the terminal, and giving it back after a key, a signal, an error or a panic.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use firebox_core::{Context, Result, ensure};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use signal_hook::consts::TERM_SIGNALS;

use super::state::Dashboard;
use crate::Runs;

const REFRESH: Duration = Duration::from_secs(1);
/// How soon a signal is seen.
const POLL: Duration = Duration::from_millis(100);

/// Shows `runs` until the user quits. Returns the number of the signal that has ended it, if one has.
pub fn watch(runs: Runs) -> Result<Option<u8>> {
    ensure!(
        io::stdout().is_terminal(),
        "the dashboard needs a terminal; `firebox runs` prints a table"
    );
    let (mut dashboard, signal) = (Dashboard::new(runs), Arc::new(AtomicUsize::new(0)));
    for &number in TERM_SIGNALS {
        signal_hook::flag::register_usize(number, signal.clone(), number as usize)?;
    }
    // `try_init` also installs a panic hook that restores the terminal.
    let shown =
        ratatui::try_init().and_then(|mut terminal| show(&mut dashboard, &mut terminal, &signal));
    let restored = ratatui::try_restore();
    shown.and(restored).context(|| "cannot use the terminal")?;
    Ok(Some(signal.load(Ordering::Relaxed) as u8).filter(|&number| number > 0))
}

fn show(
    dashboard: &mut Dashboard,
    terminal: &mut DefaultTerminal,
    signal: &AtomicUsize,
) -> io::Result<()> {
    let (mut refreshed, mut is_stale) = (Instant::now(), true);
    while signal.load(Ordering::Relaxed) == 0 {
        if refreshed.elapsed() >= REFRESH {
            dashboard.refresh();
            (refreshed, is_stale) = (Instant::now(), true);
        }
        // Keys that are held down come faster than a large screen is drawn.
        if is_stale && !event::poll(Duration::ZERO)? {
            terminal.draw(|frame| dashboard.draw(frame))?;
            is_stale = false;
        }
        if event::poll(POLL)? {
            match event::read()? {
                Event::Key(key) if quits(key) => break,
                Event::Key(key) if !key.is_release() => dashboard.press(key.code),
                _ => {}
            }
            is_stale = true;
        }
    }
    Ok(())
}

/// In raw mode, Ctrl-C is a key.
fn quits(key: KeyEvent) -> bool {
    let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
    matches!(key.code, KeyCode::Char('q') | KeyCode::Esc)
        || is_control && key.code == KeyCode::Char('c')
}
