//! A live view of runs in a terminal.
//!
//! [`Dashboard`] holds the runs and what the keys have chosen, and draws on any of ratatui's backends.
//! [`watch`] gives it the terminal.

mod curves;
mod panels;
mod state;
mod terminal;

pub use self::state::Dashboard;
pub use self::terminal::watch;
