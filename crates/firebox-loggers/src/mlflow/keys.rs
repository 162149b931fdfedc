//! Gives every name a key that MLflow takes, and never two names the same one.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::hyperparams::free_name;

pub(super) const MAX_KEY: usize = 250;
/// Leaves room for a number behind a new key and a tag's prefix before it.
const MAX_NEW_KEY: usize = 220;

/// The key of each name so far.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Keys(BTreeMap<String, String>);

impl Keys {
    /// The key for `name`, and whether this call has renamed it.
    pub(super) fn get(&mut self, name: &str) -> (String, bool) {
        if let Some(key) = self.0.get(name) {
            return (key.clone(), false);
        }
        let is_taken = |key: &str| self.0.values().any(|other| other == key);
        let key = match legal(name) {
            same if same == name && name.chars().count() <= MAX_KEY && !is_taken(name) => same,
            // Cutting can leave a closing slash.
            other => {
                free_name(&legal(&other.chars().take(MAX_NEW_KEY).collect::<String>()), is_taken)
            }
        };
        self.0.insert(name.into(), key.clone());
        let is_renamed = key != name;
        (key, is_renamed)
    }

    /// Each name that was renamed, with its key.
    pub(super) fn renamed(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().filter(|(name, key)| name != key)
    }
}

/// MLflow wants a normalised relative path of Python's word characters, `-`, `.`, `:` and spaces.
fn legal(name: &str) -> String {
    // `char::is_alphanumeric` also takes combining marks, which Python does not.
    #[allow(clippy::expect_used, reason = "the pattern is a constant that the tests compile")]
    static FORBIDDEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[^\p{L}\p{N}_./ :-]").expect("a valid pattern"));

    let name = name.replace('@', "_at_");
    let name = FORBIDDEN.replace_all(&name, "_");
    let parts =
        name.split('/').map(|part| if matches!(part, "" | "." | "..") { "_" } else { part });
    let path = parts.collect::<Vec<_>>().join("/");
    if path.starts_with("..") { format!("_{path}") } else { path }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_gets_a_legal_key_of_its_own() {
        let (long, longer) = ("x".repeat(250), "x".repeat(251));
        let cases = [
            ("val/top-5: é", "val/top-5: é"),
            ("ndcg@10", "ndcg_at_10"),
            ("ndcg_at_10", "ndcg_at_10_2"),
            ("a[0]", "a_0_"),
            ("a(0)", "a_0__2"),
            ("/a//./../b/", "_/a/_/_/_/b/_"),
            ("..a", "_..a"),
            ("=a,\"\n", "_a___"),
            ("का", "क_"),
            (&long, &long),
            (&longer, &long[..220]),
        ];
        let mut keys = Keys::default();
        for (name, key) in cases {
            assert_eq!(keys.get(name), (key.into(), name != key));
            assert_eq!(keys.get(name), (key.into(), false));
        }
    }
}
