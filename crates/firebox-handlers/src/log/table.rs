//! Matrices and tables as Markdown, and as numbers for the loggers that take no text.

/// A table whose rows and columns are numbered from 0.
pub(super) fn of_matrix(rows: &[Vec<f64>]) -> String {
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    let headings = (0..width).map(|column| column.to_string()).collect();
    markdown(headings, (0..).zip(rows), f64::to_string)
}

/// A table of rows that come with their numbers. Fractions get about seven digits.
pub(super) fn with_headings<'a>(
    columns: &[String],
    rows: impl Iterator<Item = (usize, &'a Vec<f64>)>,
) -> String {
    let short = |&number: &f64| match number as f32 {
        rounded if rounded.is_normal() && number.fract() != 0.0 => format!("{rounded:?}"),
        _ => number.to_string(),
    };
    markdown(columns.iter().map(|column| as_text(column)).collect(), rows, short)
}

/// Each number of a table, as `name/row/column`.
pub(super) fn cells(
    name: &str,
    columns: &[String],
    rows: &[Vec<f64>],
) -> impl Iterator<Item = (String, f64)> {
    rows.iter().enumerate().flat_map(move |(index, row)| {
        columns
            .iter()
            .zip(row)
            .map(move |(column, &cell)| (format!("{name}/{index}/{column}"), cell))
    })
}

fn markdown<'a>(
    headings: Vec<String>,
    rows: impl Iterator<Item = (usize, &'a Vec<f64>)>,
    show: impl Fn(&f64) -> String,
) -> String {
    let line = |first: &str, cells: Vec<String>| format!("| {first} | {} |\n", cells.join(" | "));
    let rule = line("---", vec!["---:".into(); headings.len()]);
    let mut table = line("", headings) + &rule;
    for (index, row) in rows {
        table += &line(&format!("**{index}**"), row.iter().map(&show).collect());
    }
    table
}

/// A heading that cannot end its cell or be taken for markup.
fn as_text(heading: &str) -> String {
    let escape = |letter: char| match letter {
        '_' => " ".into(),
        _ if letter.is_control() => " ".into(),
        _ if letter.is_ascii_punctuation() => format!("&#{};", u32::from(letter)),
        _ => letter.to_string(),
    };
    heading.chars().map(escape).collect()
}
