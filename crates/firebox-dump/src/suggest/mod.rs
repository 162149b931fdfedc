//! Drafting the rules that pair two sides whose names and layouts differ.
//!
//! `pairs` finds which tensor is which. `draft` then writes those pairs in as few rules as it can.

mod draft;
mod pairs;

use firebox_core::Result;

use crate::Side;

/// A rules file in TOML, with the renames and rearrangements that bring `baseline` to `target`.
///
/// Tensors are paired by their values, in any order of their axes, and the rest by their shapes and
/// names. Comments mark the guesses, and list what found no partner.
///
/// ```
/// use firebox_core::HostTensor;
/// use firebox_dump::{Comparator, Rules, Side, Verdict, suggest_rules};
///
/// let theirs = HostTensor::new([2, 3], vec![1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
/// let ours = HostTensor::new([3, 2], vec![1.0f32, 4.0, 2.0, 5.0, 3.0, 6.0])?;
/// let baseline = Side::from_tensors("PyTorch", [("fc.weight", theirs)]);
/// let target = Side::from_tensors("Burn", [("linear.weight", ours)]);
///
/// let rules = Rules::from_toml(&suggest_rules(&baseline, &target)?)?;
/// assert_eq!(Comparator::new().rules(rules).compare(&baseline, &target)?.verdict(), Verdict::Match);
/// # Ok::<(), firebox_core::Error>(())
/// ```
///
/// # Errors
///
/// Fails if a side has no tensor, or if reading a tensor's data fails. What a comparison would skip
/// unread, such as a sparse tensor, is left out of the draft.
pub fn suggest_rules(baseline: &Side, target: &Side) -> Result<String> {
    Ok(draft::write(&pairs::Pairing::of(baseline, target)?))
}
