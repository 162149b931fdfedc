//! Finding the separator and the header in the first rows of a file.
//!
//! A struct's header is the row that names most of its fields, and the separator is the one under
//! which there is such a row. Other types have no names to look for. Their separator is the one that
//! gives most rows the same width, and their header is the first row that is as wide as the table.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use csv::{ReaderBuilder, StringRecord, Trim};
use firebox_core::{Context, Result};

use super::columns::are_alike;

/// The header is among this many rows.
pub(super) const FIRST_ROWS: usize = 100;
/// In a tie the first wins, since a comma is likeliest to be within a cell, as in `1,5;2,5`.
const SEPARATORS: [u8; 4] = *b"\t;|,";

pub(super) struct Line {
    pub(super) number: u64,
    pub(super) cells: StringRecord,
}

impl Line {
    /// The number of its cells, up to the last that is not empty.
    pub(super) fn filled(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.is_empty()).count()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Quotes {
    /// Quotes enclose cells, and `quoting` has checked them and removed the spaces around them.
    Checked,
    /// Quotes enclose cells, in text that has not been checked.
    Unchecked,
    /// Quotes are ordinary characters.
    Literal,
}

/// The rows that are not empty.
pub(super) fn lines(
    text: &str,
    separator: u8,
    quotes: Quotes,
) -> impl Iterator<Item = Result<Line>> {
    let reader = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .quoting(!matches!(quotes, Quotes::Literal))
        .trim(if matches!(quotes, Quotes::Checked) { Trim::None } else { Trim::All })
        .from_reader(text.as_bytes());
    let lines = reader.into_records().map(|cells| {
        let cells = cells.context(|| "it is not CSV")?;
        // A position is taken before the blank lines that precede its row.
        let (line, start) = cells.position().map_or((1, 0), |at| (at.line(), at.byte() as usize));
        let blank = text.as_bytes()[start..].iter().take_while(|&&byte| byte == b'\n').count();
        Ok(Line { number: line + blank as u64, cells })
    });
    lines.filter(|line: &Result<Line>| !line.as_ref().is_ok_and(|line| line.filled() == 0))
}

/// The separator that fits `text` best, or the `usual` one if there seems to be only one column.
pub(super) fn separator(text: &str, fields: Option<&[&str]>, usual: u8) -> u8 {
    let fit = |separator| {
        let first = lines(text, separator, Quotes::Unchecked).take(FIRST_ROWS);
        let first = Vec::from_iter(first.flatten());
        match fields {
            Some(fields) => {
                let header = named_header(&first, fields).map(|place| &first[place]);
                header.map_or((0, false), |line| (named(line, fields), line.cells.len() > 1))
            }
            None => match commonest(first.iter().map(|line| line.cells.len())) {
                Some((2.., rows)) => (rows, true),
                _ => (0, false),
            },
        }
    };
    let fits = SEPARATORS.into_iter().map(|separator| (fit(separator), separator));
    match fits.min_by_key(|&(fit, _)| Reverse(fit)) {
        Some(((_, true), separator)) => separator,
        _ => usual,
    }
}

/// Which of the `first` rows names most of the `fields`.
pub(super) fn named_header(first: &[Line], fields: &[&str]) -> Option<usize> {
    let counts = first.iter().map(|line| named(line, fields)).enumerate();
    let best = counts.filter(|&(_, count)| count > 0).min_by_key(|&(_, count)| Reverse(count));
    best.map(|(place, _)| place)
}

/// Which of the `first` rows is the first to be as wide as most.
pub(super) fn widest_header(first: &[Line]) -> Option<usize> {
    let (width, _) = commonest(first.iter().map(Line::filled))?;
    first.iter().position(|line| line.filled() >= width)
}

fn named(line: &Line, fields: &[&str]) -> usize {
    fields.iter().filter(|field| line.cells.iter().any(|cell| are_alike(cell, field))).count()
}

/// The width that comes most often, and how often. In a tie it is the greatest.
fn commonest(widths: impl Iterator<Item = usize>) -> Option<(usize, usize)> {
    let mut counts = BTreeMap::new();
    widths.for_each(|width| *counts.entry(width).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count)
}
