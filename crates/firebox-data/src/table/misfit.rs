//! Why a row is not the user's type, and how a message quotes a file.

use std::{error, fmt};

use firebox_core::internal::text::printable;
use serde::de;

/// Limits on what a message quotes, since a cell may hold a whole document.
const MOST_QUOTED: usize = 40;
const MOST_LISTED: usize = 20;
const MOST_TOLD: usize = 400;

#[derive(Debug)]
pub(super) enum Misfit {
    MissingColumn(&'static str),
    Row(String),
    /// The message begins with the column.
    Cell(String),
}

impl Misfit {
    pub(super) fn within(self, column: impl fmt::Display) -> Self {
        match self {
            Self::Cell(inner) => Self::Cell(format!("{column}, {inner}")),
            other => Self::Cell(format!("{column}: {other}")),
        }
    }

    /// `row` is such as "line 3".
    pub(super) fn at(self, row: impl fmt::Display) -> firebox_core::Error {
        firebox_core::Error::new(self.within(row))
    }
}

impl de::Error for Misfit {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Row(printable(&cut(&message.to_string(), MOST_TOLD)))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::MissingColumn(field)
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MissingColumn(name) => write!(f, "there is no column {name:?}"),
            Self::Row(message) | Self::Cell(message) => f.write_str(message),
        }
    }
}

impl error::Error for Misfit {}

pub(super) fn quoted(text: &str) -> String {
    format!("{:?}", cut(text, MOST_QUOTED))
}

pub(super) fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter().map(quoted);
    let first = Vec::from_iter(names.by_ref().take(MOST_LISTED)).join(", ");
    if names.next().is_some() { first + ", ..." } else { first }
}

fn cut(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}
