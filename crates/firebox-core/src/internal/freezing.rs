//! What trains in a model and what is frozen, as a checkpoint keeps it.
//!
//! A resume must repeat what the run has frozen or thawed, but not undo what the user has changed in
//! the program since. To tell the two apart, a model also saves how its program had set it up.
//!
//! What a learner's groups hold frozen is not saved, since it follows from the number of updates.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::{Record, Result, warning};

const KEY: &str = "trains";

/// By path, whether each parameter takes gradients and each layer acts as in training.
pub type Switches = BTreeMap<String, bool>;

/// What a model needs to tell who has frozen a parameter: the program, the run or a group.
#[derive(Debug, Default)]
pub struct Freezing {
    /// How the program set the model up: its switches before its first update, save or load.
    initial: OnceLock<Switches>,
    /// The switches that are off only because a learner's group holds them frozen.
    held: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    initially: Switches,
    now: Switches,
}

impl Freezing {
    /// Returns the program's initial switches. The first call takes them from `now`.
    pub fn note_initial(&self, now: impl FnOnce() -> Switches) -> &Switches {
        self.initial.get_or_init(|| self.without_holds(now()))
    }

    /// Returns the switches to change so that the paths which `is_held` accepts are frozen, and all
    /// others are as the program has set them.
    pub fn hold(&mut self, now: Switches, is_held: &dyn Fn(&str) -> bool) -> Switches {
        let own = self.without_holds(now.clone()).into_iter();
        let trains = own.filter_map(|(path, is_on)| is_on.then_some(path));
        let (held, free): (BTreeSet<_>, BTreeSet<_>) = trains.partition(|path| is_held(path));
        self.held = held;
        let changes = now.into_iter().map(|(path, was_on)| (free.contains(&path), was_on, path));
        changes
            .filter(|(is_on, was_on, _)| is_on != was_on)
            .map(|(is_on, _, path)| (path, is_on))
            .collect()
    }

    fn without_holds(&self, mut switches: Switches) -> Switches {
        switches.iter_mut().for_each(|(path, is_on)| *is_on |= self.held.contains(path));
        switches
    }

    pub fn save(&self, model: Record, now: Switches) -> Result<Record> {
        let now = self.without_holds(now);
        model.with(KEY, &Saved { initially: self.note_initial(|| now.clone()).clone(), now })
    }

    /// The switches to change for the model to go on from `saved`. Format 1 saved none. Release all
    /// [holds](Self::hold) before calling this.
    pub fn changes(&self, saved: &Record, now: &Switches) -> Result<Switches> {
        let initial = self.note_initial(|| now.clone());
        if !saved.cbor_values().contains_key(KEY) {
            return Ok(Switches::new());
        }
        let saved: Saved = saved.get(KEY)?;
        let (mut changes, mut overruled) = (Switches::new(), Vec::new());
        for (path, &is_on) in now {
            let Some(&was_on) = saved.now.get(path) else { continue };
            let is_same_program = initial.get(path) == saved.initially.get(path);
            match was_on == is_on {
                true => {}
                false if is_same_program => _ = changes.insert(path.clone(), was_on),
                false => overruled.push((path, if is_on { "trains" } else { "freezes" })),
            }
        }
        if let [(path, verb), others @ ..] = &overruled[..] {
            warning!(
                "the program now {verb} `{path}`, unlike the saved run, and that holds ({} more \
                 differ)",
                others.len()
            );
        }
        Ok(changes)
    }
}
