//! Text from files, on its way to a terminal.

/// `text` without the characters by which a name could steer a terminal or break a line.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { printable.extend(c.escape_default()) } else { printable.push(c) }
    }
    printable
}
