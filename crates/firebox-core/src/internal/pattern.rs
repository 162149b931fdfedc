//! Choosing tensors by their paths.

use std::fmt;

use super::near::did_you_mean;
use crate::{Result, bail};

/// Alternatives separated by `|`, in which `*` stands for any text. One that matches a module's
/// path matches all below it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(String);

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub fn matches(&self, path: &str) -> bool {
        self.alternatives().any(|alternative| is_at_or_below(alternative, path))
    }

    /// Fails unless each alternative matches one of `paths`. The error calls those `what`.
    pub fn check<'a>(
        &self,
        paths: impl Iterator<Item = &'a String> + Clone,
        what: &str,
    ) -> Result<()> {
        let is_used = |pattern: &&str| paths.clone().any(|path| is_at_or_below(pattern, path));
        let Some(unused) = self.alternatives().find(|pattern| !is_used(pattern)) else {
            return Ok(());
        };
        let modules = paths.clone().flat_map(|path| with_parents(path));
        let hint = match did_you_mean(unused.trim_end_matches(".*"), modules) {
            hint if hint.is_empty() => {
                format!("; the first are {:?}", Vec::from_iter(paths.clone().take(3)))
            }
            hint => hint,
        };
        bail!("the pattern `{unused}` matches no {what}{hint}")
    }

    fn alternatives(&self) -> impl Iterator<Item = &str> {
        self.0.split('|').map(str::trim)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn with_parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('.').map(|(end, _)| &path[..end]).chain([path])
}

fn is_at_or_below(pattern: &str, path: &str) -> bool {
    with_parents(path).any(|path| is_match(pattern, path))
}

fn is_match(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    let after = |text: &'_ str, piece: &str| text.find(piece).map(|at| at + piece.len());
    let found = |inner: &str| {
        middle.split('*').try_fold(0, |at, piece| Some(at + after(&inner[at..], piece)?))
    };
    inner.and_then(found).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names_and_what_is_below_them() {
        let path = "layers.10.attention.query.weight";
        for pattern in ["*", "layers", "layers.*", "*.query", "*.1*.*.weight", "head | layers.10"] {
            assert!(Pattern::new(pattern).matches(path), "{pattern}");
        }
        for pattern in ["", "layer", "layers.1", "query", "*.bias", "layers.*.10", "*.query*query"]
        {
            assert!(!Pattern::new(pattern).matches(path), "{pattern}");
        }
    }

    #[test]
    fn each_alternative_must_match_something() {
        let paths = ["body.weight".to_owned(), "head.weight".to_owned()];
        let check = |pattern| Pattern::new(pattern).check(paths.iter(), "parameter");
        assert!(check("body|head.*").is_ok());
        let message = check("body|haed.*").unwrap_err().to_string();
        assert_eq!(message, "the pattern `haed.*` matches no parameter; did you mean `head`?");
    }
}
