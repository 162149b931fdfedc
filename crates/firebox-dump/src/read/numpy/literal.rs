//! The Python literals in the header of a `.npy` file, as Python 2 and 3 print them.

/// Enough for records within records.
const DEPTH: usize = 32;

pub(super) enum Literal {
    Bool(bool),
    /// A number that is too large becomes `usize::MAX`.
    Size(usize),
    Str(String),
    /// A tuple or a list, or the keys and values of a dict in turn.
    Items(Vec<Literal>),
}

impl Literal {
    pub(super) fn parse(mut text: &str) -> Option<Self> {
        take(&mut text, 0).filter(|_| text.trim().is_empty())
    }
}

/// Takes one literal from the start of `text`.
fn take(text: &mut &str, depth: usize) -> Option<Literal> {
    let rest = text.trim_start();
    let (word, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric())?);
    *text = rest;
    match (word, rest.chars().next()?) {
        ("" | "u" | "b", quote @ ('\'' | '"')) => take_string(text, quote).map(Literal::Str),
        ("", '(') => take_items(text, ')', depth),
        ("", '[') => take_items(text, ']', depth),
        ("", '{') => take_items(text, '}', depth),
        ("True" | "False", _) => Some(Literal::Bool(word == "True")),
        _ => {
            let size: u128 = word.trim_end_matches('L').parse().ok()?;
            Some(Literal::Size(size.try_into().unwrap_or(usize::MAX)))
        }
    }
}

fn take_items(text: &mut &str, end: char, depth: usize) -> Option<Literal> {
    let mut items = Vec::new();
    *text = text.get(1..).filter(|_| depth < DEPTH)?;
    loop {
        if let Some(rest) = text.trim_start().strip_prefix(end) {
            *text = rest;
            return Some(Literal::Items(items));
        }
        items.push(take(text, depth + 1)?);
        *text = text.trim_start();
        if !text.starts_with(end) {
            *text = text.strip_prefix([',', ':'])?;
        }
    }
}

fn take_string(text: &mut &str, quote: char) -> Option<String> {
    let (mut chars, mut string) = (text[1..].chars(), String::new());
    loop {
        string.push(match chars.next()? {
            '\\' => match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                letter @ ('x' | 'u' | 'U') => {
                    let count = 2 << "xuU".find(letter)?;
                    let digits = String::from_iter(chars.by_ref().take(count));
                    char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
                }
                same => same,
            },
            end if end == quote => break,
            plain => plain,
        });
    }
    *text = chars.as_str();
    Some(string)
}
