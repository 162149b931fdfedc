//! What a metric's name implies: its goal, its phase and its chart.

use firebox_checkpoint::Goal;

const TRAINING: [&str; 2] = ["train", "training"];
const VALIDATION: [&str; 4] = ["val", "valid", "validation", "eval"];
/// Words in metrics that describe the run, and not how good the model is.
const BOOKKEEPING: [&str; 10] =
    ["epoch", "lr", "learning", "system", "throughput", "data", "norm", "skipped", "scale", "hp"];
const LOWER_IS_BETTER: [&str; 17] = [
    "loss",
    "error",
    "err",
    "mae",
    "mse",
    "rmse",
    "mape",
    "perplexity",
    "ppl",
    "nll",
    "entropy",
    "cer",
    "wer",
    "fid",
    "distance",
    "divergence",
    "cost",
];

fn words(name: &str) -> impl Iterator<Item = String> {
    name.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase)
}

fn has_any(name: &str, list: &[&str]) -> bool {
    words(name).any(|word| list.contains(&&*word))
}

/// Whether lower or higher is better, going by the name alone.
pub(crate) fn usual_goal(name: &str) -> Goal {
    if has_any(name, &LOWER_IS_BETTER) { Goal::Minimize } else { Goal::Maximize }
}

pub(crate) fn is_validation(name: &str) -> bool {
    has_any(name, &VALIDATION)
}

pub(crate) fn is_bookkeeping(name: &str) -> bool {
    // Lightning logs `loss_epoch`, and Keras `epoch_loss`.
    has_any(&name.replace("_epoch", "").replace("epoch_", ""), &BOOKKEEPING)
}

/// What the training's and the validation's form of a metric share, such as `loss` of `val/loss`.
pub(crate) fn family(name: &str) -> &str {
    let is_phase =
        |word: &str| [&TRAINING[..], &VALIDATION].concat().contains(&&*word.to_lowercase());
    let name =
        ["_step", "_epoch"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name);
    let after =
        name.split_once(['/', '_']).filter(|(first, _)| is_phase(first)).map(|(_, rest)| rest);
    let before = name.rsplit_once('/').filter(|(_, last)| is_phase(last)).map(|(rest, _)| rest);
    after.or(before).unwrap_or(name)
}

/// A key for sorting: the model's metrics first, among them the validation's, and among those losses.
pub(crate) fn interest(name: &str) -> impl Ord + use<> {
    (is_bookkeeping(name), !is_validation(name), !has_any(name, &["loss"]), name.to_owned())
}

#[cfg(test)]
#[test]
fn training_and_validation_make_a_family() {
    let names =
        ["loss", "val/loss", "train_loss_step", "Loss/Validation", "value_loss", "val", "lr/head"];
    assert_eq!(names.map(family), ["loss", "loss", "loss", "Loss", "value_loss", "val", "lr/head"]);
}

#[cfg(test)]
#[test]
fn a_metric_of_an_epoch_is_no_bookkeeping() {
    let names = ["loss_epoch", "validation/epoch_loss", "epoch", "epoch_learning_rate"];
    assert_eq!(names.map(is_bookkeeping), [false, false, true, true]);
}
