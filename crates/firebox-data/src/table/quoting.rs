//! Checks quotes before the `csv` crate sees them. That crate takes a quote after a space for text,
//! drops stray quotes, and reads the rest of the file into a cell whose quote is never closed.

use firebox_core::{Result, bail, ensure};

/// `text` without the spaces around its cells. Those within quotes stay, and so do all lines.
pub(super) fn without_padding(text: &str, separator: char) -> Result<String> {
    let ends_cell = |c| c == separator || c == '\n';
    let is_padding = |c: char| c.is_whitespace() && !ends_cell(c);
    let (mut tidy, mut rest) = (String::with_capacity(text.len()), text);
    let (mut line, mut column) = (1, 1);
    loop {
        rest = rest.trim_start_matches(is_padding);
        let Some(in_quotes) = quoted_len(rest) else {
            bail!("line {line}, column {column}: the cell's opening quote is never closed");
        };
        let end = rest[in_quotes..].find(ends_cell).map_or(rest.len(), |after| in_quotes + after);
        let cell = rest[..end].trim_end_matches(is_padding);
        ensure!(
            in_quotes == 0 || in_quotes == cell.len(),
            "line {line}, column {column}: the cell goes on after its closing quote; put quotes \
             around all of it, and double each quote within"
        );
        tidy.push_str(cell);
        line += cell[..in_quotes].matches('\n').count();
        let Some(ending) = rest[end..].chars().next() else { return Ok(tidy) };
        tidy.push(ending);
        (line, column) = if ending == '\n' { (line + 1, 1) } else { (line, column + 1) };
        rest = &rest[end + 1..];
    }
}

/// How much of the start of `text` is in quotes, with them. `None` if they are never closed.
fn quoted_len(text: &str) -> Option<usize> {
    let mut len = 0;
    // A doubled quote closes one stretch and opens the next.
    while let Some(inner) = text[len..].strip_prefix('"') {
        len += inner.find('"')? + 2;
    }
    Some(len)
}
