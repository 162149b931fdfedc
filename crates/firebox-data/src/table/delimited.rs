//! CSV and TSV. The text is read twice: first to check that it is a table and to learn how each
//! column writes numbers, and then to make the rows.

use std::borrow::Cow;
use std::cell::RefCell;

use firebox_core::{Result, bail, ensure, warning};
use serde::de::DeserializeOwned;

use super::cell::{Cell, Column, Content, Entry, Row};
use super::columns::{are_alike, assign};
use super::layout::{self, FIRST_ROWS, Line, Quotes};
use super::misfit::{Misfit, listed};
use super::number::{Mark, Notation, is_number};
use super::quoting::without_padding;
use crate::fingerprint::Fingerprint;
use crate::shape::Shape;

const NO_HEADER: &str = "if the file has no header, open it with `TableFormat::without_header`";

#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) has_header: bool,
    pub(super) separator: Option<u8>,
    /// The separator that the file's name suggests.
    pub(super) usual: u8,
    pub(super) decimal: Option<Mark>,
}

pub(super) fn read<T: DeserializeOwned>(
    text: &str,
    options: Options,
    fingerprint: &RefCell<Fingerprint>,
) -> Result<Vec<T>> {
    let shape = Shape::of::<T>();
    let fields = shape.fields().filter(|_| options.has_header);
    let (declared, text) = declared_separator(text);
    let separator = options.separator.or(declared);
    let separator = separator.unwrap_or_else(|| layout::separator(text, fields, options.usual));
    let survey = |text, quotes| Grid::survey(text, separator, quotes, fields, options);
    let mut grid = without_padding(text, separator.into())
        .and_then(|text| survey(Cow::Owned(text), Quotes::Checked));
    // Most programs that write tabs do not quote, so a cell may simply begin with a quote. Taking
    // that for quoting spoils the table, or joins rows.
    let is_doubtful = |grid: &Grid<'_>| grid.has_line_breaks && grid.notations.len() > 1;
    if separator == b'\t'
        && grid.as_ref().map_or(true, is_doubtful)
        && let Ok(literal) = survey(Cow::Borrowed(text), Quotes::Literal)
        && !literal.header.iter().flat_map(|line| &line.cells).any(|name| name.starts_with('"'))
    {
        grid = Ok(literal);
    }
    grid?.rows(shape, fingerprint)
}

/// The separator of a first line such as Excel's `sep=;`, and the text with that line blank.
fn declared_separator(text: &str) -> (Option<u8>, &str) {
    match text.as_bytes() {
        [b's', b'e', b'p', b'=', separator @ (b'\t' | b' ' | b'!' | b'#'..=b'~'), b'\n', ..] => {
            (Some(*separator), &text[5..])
        }
        _ => (None, text),
    }
}

/// Text that is known to have the same number of cells in each row.
struct Grid<'a> {
    text: Cow<'a, str>,
    separator: u8,
    quotes: Quotes,
    header: Option<Line>,
    /// For each column, up to the last that has a name or a value.
    notations: Vec<Notation>,
    has_line_breaks: bool,
}

impl<'a> Grid<'a> {
    fn survey(
        text: Cow<'a, str>,
        separator: u8,
        quotes: Quotes,
        fields: Option<&[&str]>,
        options: Options,
    ) -> Result<Self> {
        let first = || layout::lines(&text, separator, quotes).take(FIRST_ROWS);
        let header = match options.has_header {
            true => header(first().collect::<Result<_>>()?, fields)?,
            false => None,
        };
        let grid =
            Self { text, separator, quotes, header, notations: Vec::new(), has_line_breaks: false };
        let unseen = Notation::new(options.decimal);
        let mut notations = vec![unseen; grid.header.as_ref().map_or(0, Line::filled)];
        let (mut first_row, mut has_line_breaks) = (None, false);
        for line in grid.lines() {
            let line = line?;
            grid.check_width(&line, *first_row.get_or_insert((line.number, line.cells.len())))?;
            notations.resize(notations.len().max(line.filled()), unseen);
            notations.iter_mut().zip(&line.cells).for_each(|(column, cell)| column.observe(cell));
            has_line_breaks |= line.cells.as_slice().contains('\n');
        }
        Notation::compare(&mut notations, separator);
        Ok(Self { notations, has_line_breaks, ..grid })
    }

    /// Empty cells may stand at the end, but only of every row. In just one they are a sign that a
    /// separator within a cell has moved the others.
    fn check_width(&self, line: &Line, (first_number, first_width): (u64, usize)) -> Result<()> {
        let (number, width) = (line.number, line.cells.len());
        let (other, expected) = match &self.header {
            Some(header) if width < header.filled() || line.filled() > header.cells.len() => {
                (format!("the header on line {}", header.number), header.cells.len())
            }
            _ if width != first_width => (format!("line {first_number}"), first_width),
            _ => return Ok(()),
        };
        bail!(
            "line {number} has {width} {}, but {other} has {expected}; remove what is no row, and \
             put quotes around a cell with {:?} or a line break in it",
            if width == 1 { "cell" } else { "cells" },
            char::from(self.separator)
        )
    }

    /// The lines below the header. Files that were joined repeat the header, and that is left out.
    fn lines(&self) -> impl Iterator<Item = Result<Line>> {
        let is_row = |line: &Line| {
            self.header.as_ref().is_none_or(|header| {
                line.number > header.number && (line.cells.len() == 1 || line.cells != header.cells)
            })
        };
        let lines = layout::lines(&self.text, self.separator, self.quotes);
        lines.filter(move |line| line.as_ref().map_or(true, is_row))
    }

    fn rows<T: DeserializeOwned>(
        &self,
        shape: Shape,
        fingerprint: &RefCell<Fingerprint>,
    ) -> Result<Vec<T>> {
        let columns = self.columns(shape)?;
        if let Some(header) = &self.header
            && matches!(shape, Shape::Tuple | Shape::List | Shape::Single)
            && header.cells.iter().any(is_number)
            && self.row::<T>(header, &columns, shape, &RefCell::default()).is_ok()
        {
            bail!("line {} looks like a row and not like a header; {NO_HEADER}", header.number);
        }
        let (mut rows, mut last) = (Vec::new(), None);
        for line in self.lines() {
            let line = line?;
            let row = self.row(&line, &columns, shape, fingerprint);
            rows.push(row.map_err(|misfit| misfit.at(format_args!("line {}", line.number)))?);
            last = Some(line);
        }
        if let Some(Line { number, cells }) = last
            && cells.len() > 1
            && ["total", "totals", "total:", "sum"].iter().any(|word| are_alike(&cells[0], word))
        {
            warning!("line {number} of the table looks like a row of totals, but is read as data");
        }
        Ok(rows)
    }

    /// The place of each column that the type gets, and the name that it gets it under.
    fn columns(&self, shape: Shape) -> Result<Vec<(usize, &str)>> {
        let by_place = (0..self.notations.len()).map(|place| (place, ""));
        let Some(Line { number, cells }) = &self.header else {
            ensure!(shape != Shape::Map, "the type of its rows needs the names of a header");
            return Ok(by_place.collect());
        };
        let names = Vec::from_iter(cells);
        let assigned = match shape {
            Shape::Struct(fields) => assign(fields, &names),
            Shape::Map => {
                let mut sorted = Vec::from_iter(cells.iter().filter(|name| !name.is_empty()));
                sorted.sort_unstable();
                match sorted.windows(2).find(|pair| pair[0] == pair[1]) {
                    Some(pair) => {
                        Err(Misfit::Row(format!("two columns are {}", listed([pair[0]]))))
                    }
                    None => assign(&[], &names),
                }
            }
            _ => Ok(by_place.collect()),
        };
        assigned.map_err(|misfit| misfit.at(format_args!("line {number}")))
    }

    fn row<T: DeserializeOwned>(
        &self,
        line: &Line,
        columns: &[(usize, &str)],
        shape: Shape,
        fingerprint: &RefCell<Fingerprint>,
    ) -> Result<T, Misfit> {
        let entry = |&(place, key)| {
            let text = line.cells.get(place).unwrap_or_default();
            // A field that is renamed to "" matches a last column that has neither name nor value.
            let notation = self.notations.get(place).copied().unwrap_or(Notation::new(None));
            let cell = Cell { content: Content::Text(text), notation, fingerprint };
            let name = self.header.as_ref().and_then(|header| header.cells.get(place));
            Entry { key, column: Column::Delimited(place, name), cell }
        };
        let row = Row::new(columns.iter().map(entry), self.header.is_some());
        if shape == Shape::Single { row.only_cell() } else { T::deserialize(row) }
    }
}

/// `None` for a file with nothing in it.
fn header(mut first: Vec<Line>, fields: Option<&[&str]>) -> Result<Option<Line>> {
    let Some(widest) = layout::widest_header(&first) else { return Ok(None) };
    let Some(fields) = fields else { return Ok(Some(first.swap_remove(widest))) };
    let Some(place) = layout::named_header(&first, fields) else {
        let Line { number, cells } = &first[widest];
        bail!(
            "it has none of the columns {}, and line {number} has {}; {NO_HEADER}",
            listed(fields.iter().copied()),
            listed(cells)
        );
    };
    Ok(Some(first.swap_remove(place)))
}
