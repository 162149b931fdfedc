//! Phrases that several commands use.

/// "iteration 3", or "iterations 3 to 5".
pub(crate) fn span((first, last): (u64, u64)) -> String {
    if first == last {
        format!("iteration {first}")
    } else {
        format!("iterations {first} to {last}")
    }
}

/// " on rank 1", " on ranks 0, 1", or nothing.
pub(crate) fn on_ranks(ranks: &[impl ToString]) -> String {
    let list = Vec::from_iter(ranks.iter().map(ToString::to_string)).join(", ");
    match ranks.len() {
        0 => String::new(),
        1 => format!(" on rank {list}"),
        _ => format!(" on ranks {list}"),
    }
}
