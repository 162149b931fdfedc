//! Matches the columns of a file to the fields of a struct, by name.

use super::misfit::{Misfit, quoted};

/// Whether two names differ only in letter case, or in the separators between their words.
pub(super) fn are_alike(first: &str, second: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        let is_filler = |c: char| c.is_whitespace() || matches!(c, '_' | '-' | '"');
        name.chars().filter(move |&c| !is_filler(c)).flat_map(char::to_lowercase)
    }
    letters(first).eq(letters(second))
}

/// Each column's place and the name under which the type gets it. Fields come first, in the type's
/// order, so that the order of the columns changes nothing.
pub(super) fn assign<'a>(
    fields: &'static [&'static str],
    columns: &[&'a str],
) -> Result<Vec<(usize, &'a str)>, Misfit> {
    let (mut assigned, mut is_taken) = (Vec::new(), vec![false; columns.len()]);
    for &field in fields {
        let is_exact = columns.contains(&field);
        let fits = |name| match is_exact {
            true => name == field,
            false => are_alike(name, field) && !fields.contains(&name),
        };
        let mut fitting = (0..columns.len()).filter(|&at| !is_taken[at] && fits(columns[at]));
        match (fitting.next(), fitting.next()) {
            (Some(first), Some(second)) => {
                let (first, second) = (quoted(columns[first]), quoted(columns[second]));
                return Err(Misfit::Row(format!(
                    "the columns {first} and {second} could both be {field:?}; rename one"
                )));
            }
            (Some(place), None) => {
                assigned.push((place, field));
                is_taken[place] = true;
            }
            (None, _) => {}
        }
    }
    let others = columns.iter().copied().enumerate();
    assigned.extend(others.filter(|&(place, name)| !is_taken[place] && !name.is_empty()));
    Ok(assigned)
}
