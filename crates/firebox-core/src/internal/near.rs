//! Suggestions for a name that was not found.

use super::text::printable;

const MOST: usize = 3;
const LEAST_SIMILARITY: f64 = 0.5;

/// The end of a message, such as "; did you mean `rate`?". It is empty if no name is near.
pub fn did_you_mean(wanted: &str, names: impl IntoIterator<Item: AsRef<str>>) -> String {
    let rate = |name: &str| (strsim::normalized_damerau_levenshtein(wanted, name), printable(name));
    let mut near = Vec::from_iter(names.into_iter().map(|name| rate(name.as_ref())));
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    near.dedup();
    near.retain(|&(similarity, _)| similarity >= LEAST_SIMILARITY);
    let names = Vec::from_iter(near.iter().take(MOST).map(|(_, name)| format!("`{name}`")));
    if names.is_empty() { String::new() } else { format!("; did you mean {}?", names.join(" or ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_near_names_are_suggested_and_the_nearest_first() {
        let names = ["seed", "dates", "rate"];
        assert_eq!(did_you_mean("rates", names), "; did you mean `dates` or `rate`?");
        assert_eq!(did_you_mean("raet", names), "; did you mean `rate`?");
        assert_eq!(did_you_mean("optimizer", names), "");
    }
}
