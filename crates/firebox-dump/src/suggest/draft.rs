//! Pairs of tensors as a rules file.
//!
//! A rule is written for all layers at once, with `(\d+)` for their numbers, if that is right for every
//! name that it would match. Otherwise each tensor gets its own.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use firebox_core::internal::text::printable;

use super::pairs::{Pair, Pairing, is_number};

const GUESS: &str = "  # a guess from shapes and names: the values differ";

pub(super) fn write(Pairing { pairs, names }: &Pairing<'_>) -> String {
    let mut text = String::from("version = 1\n");
    let rename = |pair: &Pair<'_>, is_general: bool| match is_general {
        true => replacement(pair),
        false => Some(pair.target.replace('$', "$$")),
    };
    let renamed = |pair: &Pair<'_>| pair.baseline != pair.target;
    for Rule { pattern, value, remark } in
        rules(pairs, &names[0], |pair| pair.baseline, renamed, rename)
    {
        let _ = write!(
            text,
            "\n[[rename]]{remark}\nfrom = {}\nto = {}\n",
            quoted(&pattern),
            quoted(&value)
        );
    }
    let rearrange = |pair: &Pair<'_>, _| Some(rearrangement(&pair.order));
    let moved = |pair: &Pair<'_>| !pair.order.is_sorted();
    for Rule { pattern, value, remark } in
        rules(pairs, &names[1], |pair| pair.target, moved, rearrange)
    {
        let _ = write!(
            text,
            "\n[[tensor]]{remark}\nname = {}\nrearrange = \"{value}\"\n",
            quoted(&pattern)
        );
    }
    let paired = [
        BTreeSet::from_iter(pairs.iter().map(|pair| pair.baseline)),
        pairs.iter().map(|pair| pair.target).collect(),
    ];
    for ((side, names), paired) in ["baseline", "target"].iter().zip(names).zip(paired) {
        for (number, name) in names.iter().filter(|name| !paired.contains(*name)).enumerate() {
            if number == 0 {
                let _ = write!(text, "\n# Only the {side} has:\n");
            }
            let _ = writeln!(text, "#   {}", printable(name));
        }
    }
    text
}

struct Rule {
    pattern: String,
    value: String,
    remark: &'static str,
}

/// The rules for the pairs that `need` one.
///
/// `name` gives the name that a rule must match, and `names` are all names of that side. `value` gives
/// a rule's content, for all layers if its flag is set and otherwise for the one pair.
fn rules<'a>(
    pairs: &[Pair<'a>],
    names: &[&str],
    name: impl Fn(&Pair<'a>) -> &'a str,
    need: impl Fn(&Pair<'a>) -> bool,
    value: impl Fn(&Pair<'a>, bool) -> Option<String>,
) -> Vec<Rule> {
    let mut families = BTreeMap::<_, (usize, Vec<_>)>::new();
    names.iter().for_each(|name| families.entry(any_layer(name)).or_default().0 += 1);
    pairs.iter().for_each(|pair| families.entry(any_layer(name(pair))).or_default().1.push(pair));
    let (mut rules, mut done) = (Vec::new(), BTreeSet::new());
    for pair in pairs.iter().filter(|pair| need(pair)) {
        let pattern = any_layer(name(pair));
        if done.contains(&pattern) {
            continue;
        }
        let ((size, family), general) = (&families[&pattern], value(pair, true));
        let is_uniform =
            *size == family.len() && family.iter().all(|other| value(other, true) == general);
        let (pattern, value, is_guess) = match general.filter(|_| is_uniform) {
            Some(general) => {
                done.insert(pattern.clone());
                (pattern, general, family.iter().all(|pair| pair.is_guess))
            }
            None => {
                (regex::escape(name(pair)), value(pair, false).unwrap_or_default(), pair.is_guess)
            }
        };
        rules.push(Rule { pattern, value, remark: if is_guess { GUESS } else { "" } });
    }
    rules
}

/// A regular expression for `name` with any numbers of layers, each as a group.
fn any_layer(name: &str) -> String {
    let part = |part| if is_number(part) { r"(\d+)".into() } else { regex::escape(part) };
    Vec::from_iter(name.split('.').map(part)).join(r"\.")
}

/// The target's name with groups for its numbers, if those are the baseline's.
fn replacement(pair: &Pair<'_>) -> Option<String> {
    let mut numbers = pair.baseline.split('.').filter(|part| is_number(part)).zip(1..);
    let part = |part| match is_number(part) {
        true => {
            numbers.find(|&(number, _)| number == part).map(|(_, group)| format!("${{{group}}}"))
        }
        false => Some(str::replace(part, '$', "$$")),
    };
    Some(pair.target.split('.').map(part).collect::<Option<Vec<_>>>()?.join("."))
}

fn rearrangement(order: &[usize]) -> String {
    let axes = |order: &mut dyn Iterator<Item = usize>| {
        Vec::from_iter(order.map(|axis| char::from(b'a' + axis as u8).to_string())).join(" ")
    };
    format!("{} -> {}", axes(&mut (0..order.len())), axes(&mut order.iter().copied()))
}

fn quoted(text: &str) -> String {
    match text.contains(|c: char| c == '\'' || c.is_control()) {
        // JSON's escapes are TOML's too, but it leaves some control characters as they are.
        true => {
            String::from_iter(serde_json::Value::from(text).to_string().chars().map(|c| {
                if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.into() }
            }))
        }
        false => format!("'{text}'"),
    }
}
