//! Writes `hparams.yaml`.
//!
//! Its usual reader is PyYAML, which follows YAML 1.1. The YAML crates write 1.2, whose plain `no`
//! and `1e-7` PyYAML reads as a boolean and a string.

use crate::number::python_repr;
use crate::{Hyperparam, Hyperparams};

pub(super) fn document(hyperparams: &Hyperparams) -> String {
    hyperparams.iter().map(|(key, value)| item(0, &format!("{}:", text(key)), value)).collect()
}

/// The lines of `value` after `lead`, which is a key or a dash.
fn item(indent: usize, lead: &str, value: &Hyperparam) -> String {
    let below = |lead: &str, value| item(indent + 2, lead, value);
    let line = |scalar: &str| format!(" {scalar}\n");
    let block = |lines: String| format!("\n{lines}");
    let rest = match value {
        Hyperparam::Map(map) if !map.is_empty() => {
            block(map.iter().map(|(key, value)| below(&format!("{}:", text(key)), value)).collect())
        }
        Hyperparam::List(list) if !list.is_empty() => {
            block(list.iter().map(|value| below("-", value)).collect())
        }
        Hyperparam::Text(value) => line(&text(value)),
        Hyperparam::Float(value) => line(&float(*value)),
        as_in_json => line(&as_in_json.to_string()),
    };
    format!("{:indent$}{lead}{rest}", "")
}

fn float(value: f64) -> String {
    match python_repr(value) {
        word if !value.is_finite() => word.replace("inf", ".inf").replace("nan", ".nan"),
        digits if digits.contains('.') => digits,
        digits => digits.replace('e', ".0e"),
    }
}

fn text(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c))
        && !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(text));
    if is_plain {
        return text.into();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        _ if c.is_ascii_graphic() || c == ' ' || c.is_alphanumeric() => c.into(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
