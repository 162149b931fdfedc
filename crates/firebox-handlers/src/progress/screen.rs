//! Where progress is shown.

use std::io::{self, Write};
use std::time::Duration;

use firebox_core::warning;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::status::Status;

pub(super) struct Screen {
    /// `None` once a write has failed.
    lines: Option<Box<dyn Write>>,
    is_terminal: bool,
    /// The bar that is showing.
    bar: Option<ProgressBar>,
}

impl Screen {
    pub(super) fn stderr() -> Self {
        Self { is_terminal: !ProgressDrawTarget::stderr().is_hidden(), ..Self::lines(io::stderr()) }
    }

    pub(super) fn lines(writer: impl Write + 'static) -> Self {
        Self { lines: Some(Box::new(writer)), is_terminal: false, bar: None }
    }

    pub(super) fn usual_interval(&self) -> Duration {
        Duration::from_millis(if self.is_terminal { 250 } else { 10_000 })
    }

    pub(super) fn show(&mut self, status: &Status) {
        if self.is_terminal {
            self.draw(status, &status.metrics.join("  "));
        } else {
            self.print(&status.to_string());
        }
    }

    /// Says what the bar is waiting for. Lines do without.
    pub(super) fn show_activity(&mut self, status: &Status, activity: &str) {
        if self.is_terminal {
            self.draw(status, activity);
        }
    }

    /// Writes a line that stays.
    pub(super) fn print(&mut self, line: &str) {
        self.clear();
        let Some(lines) = &mut self.lines else { return };
        // In one write, so that the output of other ranks cannot split it.
        let written = lines.write_all(format!("{line}\n").as_bytes()).and_then(|()| lines.flush());
        if let Err(error) = written {
            warning!("progress is no longer shown: {error}");
            self.lines = None;
        }
    }

    pub(super) fn clear(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }

    /// The metrics come last, where a narrow terminal cuts them off.
    fn draw(&mut self, status: &Status, tail: &str) {
        let template = match status.total {
            Some(_) => "{prefix} {bar:16} {wide_msg}",
            None => "{prefix} {spinner} {wide_msg}",
        };
        let count = status.count();
        let parts = [&count].into_iter().chain(&status.rate).chain(&status.left);
        let message = parts.rfold(tail.to_owned(), |rest, part| format!("{part}  {rest}"));

        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(template);
            let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
            ProgressBar::no_length().with_style(style).with_prefix(status.epoch.clone())
        });
        bar.update(|bar| {
            bar.set_len(status.total.unwrap_or(status.done));
            bar.set_pos(status.done);
        });
        bar.set_prefix(status.epoch.clone());
        bar.set_message(message);
    }
}
