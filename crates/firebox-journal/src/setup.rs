//! `setups.json`: how a run was started, and each resume that differed from the start before it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use firebox_core::internal::file::replace;
use firebox_core::{Error, Result};
use serde::{Deserialize, Serialize};

const NAME: &str = "setups.json";
const VERSION: u64 = 1;

/// It is stored: fields may be added, but never changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// It holds for the iterations after this one.
    pub after_iteration: u64,
    pub firebox: String,
    pub backend: String,
    pub ranks: usize,
    pub seed: u64,
    pub data: String,
    pub hyperparams: BTreeMap<String, String>,
    /// The program and its arguments, after the launcher if there are other processes.
    pub command: Vec<String>,
    pub directory: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u64,
    setups: Vec<Setup>,
}

/// A setting that two runs do not share. `None` is a hyper-parameter that one lacks.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub name: String,
    pub a: Option<String>,
    pub b: Option<String>,
}

impl Setup {
    /// The setup that `iteration` of the run in `folder` had, if that is on record.
    pub fn of(folder: &Path, iteration: u64) -> Option<Self> {
        read(folder).into_iter().rfind(|setup| setup.after_iteration < iteration)
    }

    /// Adds it to the record in `folder`, in the place of those from later in the run.
    pub fn record(self, folder: &Path) -> Result<()> {
        let stored = read(folder);
        let mut setups = stored.clone();
        setups.retain(|earlier| earlier.after_iteration < self.after_iteration);
        let is_same =
            |last: &Self| Self { after_iteration: last.after_iteration, ..self.clone() } == *last;
        if !setups.last().is_some_and(is_same) {
            setups.push(self);
        }
        if setups == stored {
            return Ok(());
        }
        let text = serde_json::to_string_pretty(&Stored { version: VERSION, setups });
        replace(&folder.join(NAME), |file| Ok(writeln!(file, "{}", text.map_err(Error::new)?)?))
    }

    pub fn differences(&self, other: &Self) -> Vec<Difference> {
        let [a, b] = [self, other].map(Self::settings);
        let names = BTreeSet::from_iter(a.keys().chain(b.keys()));
        let difference = |key: &(bool, String)| {
            let (a, b) = (a.get(key).cloned(), b.get(key).cloned());
            (a != b).then(|| Difference { name: key.1.clone(), a, b })
        };
        let mut all = Vec::from_iter(names.into_iter().filter_map(difference));
        // Programs often log their seed.
        for index in (0..all.len()).rev() {
            if all[..index].contains(&all[index]) {
                all.remove(index);
            }
        }
        all
    }

    /// Each value as text, keyed by whether it is a hyper-parameter and by its name.
    fn settings(&self) -> BTreeMap<(bool, String), String> {
        let own = [
            ("version", self.firebox.clone()),
            ("backend", self.backend.clone()),
            ("ranks", self.ranks.to_string()),
            ("seed", self.seed.to_string()),
            ("data", self.data.clone()),
        ];
        let hyperparams = self.hyperparams.clone().into_iter().map(|(k, v)| ((true, k), v));
        own.into_iter().map(|(k, v)| ((false, k.into()), v)).chain(hyperparams).collect()
    }
}

/// Setups only add detail to a report, so a file that cannot be read counts as empty.
fn read(folder: &Path) -> Vec<Setup> {
    let bytes = fs::read(folder.join(NAME)).unwrap_or_default();
    serde_json::from_slice::<Stored>(&bytes).unwrap_or_default().setups
}

/// `words` as people would type them into a shell.
pub fn command_line(words: impl IntoIterator<Item: AsRef<str>>) -> String {
    let quoted = |word: &str| match word.replace('=', "") {
        // shlex would quote each `key=value`.
        rest if !rest.is_empty() && shlex::try_quote(&rest).is_ok_and(|q| q == rest) => word.into(),
        _ => shlex::try_quote(word).unwrap_or_default().into_owned(),
    };
    Vec::from_iter(words.into_iter().map(|word| quoted(word.as_ref()))).join(" ")
}
