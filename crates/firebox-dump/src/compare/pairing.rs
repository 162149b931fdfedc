//! Decides which value of the baseline belongs to each value of the target.
//!
//! Each side's entries first become [`Item`]s: renamed, numbered if they repeat, and with the ranks'
//! shards gathered. Two single files are then paired by the keys in them. Otherwise a pair has one
//! [`Key`]. Among several baselines with that key, one from a file of the same name wins, and then
//! one that is the same [`Repeat`].

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use regex::Regex;

use crate::entry::{Content, Entry};
use crate::label::Label;
use crate::report::{Reason, Unpaired};
use crate::rules::{Base, Settings, Shards};
use crate::steps::Steps;
use crate::{Rules, Side};

/// A value to compare: one entry, or the ranks' shards of one tensor.
#[derive(Clone, Debug)]
pub(super) struct Item<'a> {
    /// The name in the target's terms.
    pub name: Cow<'a, str>,
    /// The only entry, or the shard of the lowest rank.
    pub entry: &'a Entry,
    /// How to merge, and all shards by rank.
    pub shards: Option<(Shards, Vec<&'a Entry>)>,
    /// How many values with the same label came before it.
    pub duplicate_index: usize,
    /// Its position among the values that differ from it only in tags that the other side lacks,
    /// and their number.
    turn: (usize, usize),
}

#[derive(Debug)]
pub(super) struct Pair<'a> {
    pub baseline: Result<Item<'a>, Reason>,
    pub target: Item<'a>,
}

pub(super) struct Selection<'a> {
    pub rules: &'a Rules,
    pub steps: Steps,
    pub baseline_start: u64,
    pub filter: Option<Regex>,
}

impl Selection<'_> {
    /// Whether `item` is asked for, if it is at the target's `step`.
    fn includes(&self, item: &Item<'_>, step: Option<u64>) -> bool {
        let Entry { label, file, is_keyed, holder, .. } = item.entry;
        // A filter or a rule that matches a dump's name applies to all the tensors in it.
        let names =
            || [&*item.name].into_iter().chain(holder.as_ref().map(|dump| &*dump.label.name));
        let passes = |filter: &Regex| {
            let spelled = Label { name: item.name.to_string(), step, ..label.clone() }.spelled();
            let is_dump = (!is_keyed || holder.is_some()) && label.step.is_some();
            let file = file.as_deref().filter(|_| is_dump);
            names().chain([&*spelled]).chain(file).any(|text| filter.is_match(text))
        };
        // A damaged file may have held anything.
        let is_unknown = !is_keyed && label.step.is_none() && problem(item).is_some();
        step.is_none_or(|step| self.steps.contains(step))
            && (is_unknown || self.filter.as_ref().is_none_or(passes))
            && names().find_map(|name| self.rules.setting(name, |rule| rule.ignore)) != Some(true)
    }

    fn baseline_step(&self, target_step: u64) -> u64 {
        (target_step - self.steps.first).saturating_add(self.baseline_start)
    }

    fn includes_baseline(&self, item: &Item<'_>) -> bool {
        let after_start = |step: u64| step.checked_sub(self.baseline_start);
        match item.entry.label.step.map(after_start) {
            Some(None) => false,
            step => self.includes(item, step.flatten().map(|n| n.saturating_add(self.steps.first))),
        }
    }
}

/// The selected targets with their baselines, in the order of execution, and the baselines left.
pub(super) fn pair<'a>(
    baseline: &'a Side,
    target: &'a Side,
    selection: &Selection<'_>,
) -> (Vec<Pair<'a>>, Vec<Unpaired>) {
    let rules = selection.rules;
    let shared_tags = &tag_keys(baseline) & &tag_keys(target);
    let mut baselines =
        items(baseline, rules, |name| rules.renamed(name), |rule| rule.baseline_shards);
    let mut targets = items(target, rules, Cow::from, |rule| rule.target_shards);
    number_turns(&mut baselines, &shared_tags);
    number_turns(&mut targets, &shared_tags);
    targets.retain(|item| selection.includes(item, item.entry.label.step));

    let matches = if are_two_lone_files(baseline, target) {
        vec![Ok(0); targets.len()]
    } else if baseline.is_one_file && target.is_one_file {
        match_two_files(&baselines, &targets)
    } else {
        find_matches(&baselines, &targets, &shared_tags, selection)
    };

    let mut is_paired = vec![false; baselines.len()];
    matches.iter().flatten().for_each(|&index| is_paired[index] = true);
    let unpaired = baselines.iter().zip(is_paired).filter(|(_, is_paired)| !is_paired);
    let unpaired = unpaired.map(|(item, _)| Unpaired {
        name: item.entry.label.name.clone(),
        step: item.entry.label.step,
        rank: item.entry.label.rank,
        file: item.entry.file.clone(),
        dump_index: item.entry.label.dump_index,
        is_selected: selection.includes_baseline(item),
        error: problem(item).cloned(),
    });
    let unpaired = unpaired.collect();

    let mut pairs: Vec<_> = targets.into_iter().zip(matches).collect();
    if baseline.order() > target.order() {
        pairs.sort_by_key(|(_, found)| found.unwrap_or(usize::MAX));
    }
    let pairs = pairs.into_iter().map(|(target, found)| Pair {
        baseline: found.map(|index| baselines[index].clone()),
        target,
    });
    (pairs.collect(), unpaired)
}

fn problem<'a>(item: &Item<'a>) -> Option<&'a String> {
    if let Content::Unreadable(why) = &item.entry.content { Some(why) } else { None }
}

/// Two files of one tensor each are meant to be compared, whatever the files are called.
fn are_two_lone_files(baseline: &Side, target: &Side) -> bool {
    match (&*baseline.entries, &*target.entries) {
        ([a], [b]) => baseline.is_one_file && target.is_one_file && !(a.is_keyed && b.is_keyed),
        _ => false,
    }
}

/// The tensors of two files are paired by their keys, whatever the files' names say of them.
fn match_two_files(baselines: &[Item<'_>], targets: &[Item<'_>]) -> Vec<Result<usize, Reason>> {
    fn key_in_file<'a>(item: &'a Item<'_>) -> &'a str {
        let dump = item.entry.holder.as_ref().map(|dump| &*dump.label.name);
        let key = dump.and_then(|dump| item.name.strip_prefix(dump)?.strip_prefix('.'));
        key.unwrap_or(&item.name)
    }
    // A file's top-level value has no key. It is paired with the other file's top-level value if
    // there is one, and otherwise by its name.
    let has_own = |items: &[Item<'_>]| items.iter().any(|item| !item.entry.is_keyed);
    let both_have_own = has_own(baselines) && has_own(targets);
    let key = |item| Some(key_in_file(item)).filter(|_| item.entry.is_keyed || !both_have_own);
    let by_key: HashMap<_, _> = numbered(baselines.iter().map(key)).zip(0..).collect();
    let find = |key| by_key.get(&key).copied().ok_or(Reason::NoBaseline);
    numbered(targets.iter().map(key)).map(find).collect()
}

/// Each key with how often it has come before.
fn numbered<K: Clone + Eq + Hash>(
    keys: impl Iterator<Item = K>,
) -> impl Iterator<Item = (K, usize)> {
    let mut counts = HashMap::new();
    keys.map(move |key| (key.clone(), *counts.entry(key).and_modify(|n| *n += 1).or_insert(0)))
}

fn tag_keys(side: &Side) -> BTreeSet<&str> {
    side.entries.iter().flat_map(|entry| entry.label.tags.keys()).map(String::as_str).collect()
}

/// Names a side's entries, numbers their duplicates and gathers their shards.
fn items<'a>(
    side: &'a Side,
    rules: &Rules,
    rename: impl Fn(&'a str) -> Cow<'a, str>,
    shards: fn(&Settings) -> Option<Shards>,
) -> Vec<Item<'a>> {
    let mut items: Vec<Item<'a>> = Vec::with_capacity(side.entries.len());
    let (mut counts, mut merged) = (HashMap::new(), HashMap::new());
    for entry in &side.entries {
        let (label, name) = (&entry.label, rename(&entry.label.name));
        let count = counts.entry((name.clone(), label.step, label.rank, &label.tags)).or_insert(0);
        let duplicate_index = std::mem::replace(count, *count + 1);
        let item = Item { name: name.clone(), entry, shards: None, duplicate_index, turn: (0, 1) };
        let Some(how) = rules.setting(&name, shards).filter(|_| label.rank.is_some()) else {
            items.push(item);
            continue;
        };
        let tags: Vec<_> = label.tags.iter().filter(|(key, _)| !is_rank_tag(key)).collect();
        let index = *merged.entry((name, label.step, duplicate_index, tags)).or_insert_with(|| {
            items.push(Item { shards: Some((how, Vec::new())), ..item });
            items.len() - 1
        });
        if let Item { entry: lowest, shards: Some((_, parts)), .. } = &mut items[index] {
            parts.insert(parts.partition_point(|part| part.label.rank < label.rank), entry);
            *lowest = parts[0];
        }
    }
    items
}

/// Whether a tag, such as `tp_rank`, differs between the shards of one tensor.
fn is_rank_tag(key: &str) -> bool {
    key.ends_with("_rank")
}

/// What a pair has in common, repeats aside.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key<'a> {
    name: &'a str,
    step: Option<u64>,
    rank: u64,
    tags: Vec<(&'a String, &'a String)>,
}

impl<'a> Key<'a> {
    fn new(item: &'a Item<'_>, step: Option<u64>, shared_tags: &BTreeSet<&str>) -> Self {
        let (label, is_merged) = (&item.entry.label, item.shards.is_some());
        let counts = |key: &str| shared_tags.contains(key) && !(is_merged && is_rank_tag(key));
        Self {
            name: &item.name,
            step,
            rank: label.rank.filter(|_| !is_merged).unwrap_or(0),
            tags: label.tags.iter().filter(|(key, _)| counts(key)).collect(),
        }
    }
}

fn number_turns(items: &mut [Item<'_>], shared_tags: &BTreeSet<&str>) {
    let mut groups: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, item) in items.iter().enumerate() {
        groups.entry(Key::new(item, item.entry.label.step, shared_tags)).or_default().push(index);
    }
    for group in Vec::from_iter(groups.into_values()) {
        for (position, &index) in group.iter().enumerate() {
            items[index].turn = (position, group.len());
        }
    }
}

/// A way to tell apart the values that have one key.
#[derive(PartialEq, Eq, Hash)]
enum Repeat {
    Turn((usize, usize)),
    Duplicate(usize),
}

impl Item<'_> {
    /// The name of its file, unless that is a dump. A dump's name has an index that may differ
    /// between the runs.
    fn plain_file(&self) -> Option<&str> {
        self.entry.file.as_deref().filter(|_| self.entry.label.dump_index.is_none())
    }

    /// The ways to find its partner, in the order to try. SGLang's rules lack `Turn`, so they pair
    /// `x` of every layer with the first `x` of a baseline that has no tag for the layer.
    fn repeats(&self, rules: &Rules) -> impl Iterator<Item = Repeat> {
        let turn = (rules.base == Base::Default).then_some(Repeat::Turn(self.turn));
        turn.into_iter().chain([Repeat::Duplicate(self.duplicate_index)])
    }
}

/// For each target, the position of its baseline.
fn find_matches(
    baselines: &[Item<'_>],
    targets: &[Item<'_>],
    shared_tags: &BTreeSet<&str>,
    selection: &Selection<'_>,
) -> Vec<Result<usize, Reason>> {
    let step_of_target =
        |item: &Item<'_>| item.entry.label.step.map(|s| selection.baseline_step(s));
    // A value without a step, as in a file of weights, takes the first step that its name has on
    // the other side.
    let first_in_target = first_steps(targets, step_of_target);
    let first_in_baseline = first_steps(baselines, |item| {
        item.entry.label.step.filter(|&step| step >= selection.baseline_start)
    });

    let key = |item, step: Option<u64>, first_steps: &HashMap<&str, u64>| {
        let item: &Item<'_> = item;
        Key::new(item, step.or_else(|| first_steps.get(&*item.name).copied()), shared_tags)
    };
    let baseline_keys =
        baselines.iter().map(|item| key(item, item.entry.label.step, &first_in_target));
    let target_keys =
        targets.iter().map(|item| key(item, step_of_target(item), &first_in_baseline));

    // The checkpoints in a folder all have the same keys, so files of one name are paired first.
    let by_file = baseline_keys.clone().zip(baselines.iter().map(Item::plain_file));
    let by_file: HashMap<_, _> = numbered(by_file).zip(0..).collect();
    let namesakes = numbered(target_keys.clone().zip(targets.iter().map(Item::plain_file)))
        .map(|key| by_file.get(&key).copied().filter(|_| key.0.1.is_some()));
    let namesakes: Vec<Option<usize>> = namesakes.collect();
    let taken: BTreeSet<_> = namesakes.iter().flatten().collect();

    let mut by_key = HashMap::new();
    for (index, key) in baseline_keys.enumerate().filter(|(index, _)| !taken.contains(index)) {
        for repeat in baselines[index].repeats(selection.rules) {
            by_key
                .entry((key.clone(), repeat))
                .and_modify(|found| *found = Err(Reason::AmbiguousBaseline))
                .or_insert(Ok(index));
        }
    }
    let find = |((item, key), namesake): ((&Item<'_>, Key<'_>), &Option<usize>)| {
        let mut repeats = item.repeats(selection.rules);
        let repeated = || repeats.find_map(|repeat| by_key.get(&(key.clone(), repeat)).copied());
        namesake.map(Ok).or_else(repeated).unwrap_or(Err(Reason::NoBaseline))
    };
    targets.iter().zip(target_keys).zip(&namesakes).map(find).collect()
}

/// Items are sorted by step, so the first of a name has its lowest.
fn first_steps<'a>(
    items: &'a [Item<'_>],
    step: impl Fn(&Item<'_>) -> Option<u64>,
) -> HashMap<&'a str, u64> {
    items.iter().rev().filter_map(|item| Some((&*item.name, step(item)?))).collect()
}
