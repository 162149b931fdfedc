use firebox_core::Backend;
use firebox_core::internal::owner::Checkpoints;
use firebox_core::internal::run::RunIdentity;

use super::Dumper;
use super::folder::Share;

/// Tells the dumper its engine's rank and run. That must come before it claims its folder.
pub fn attach<B: Backend>(
    dumper: &Dumper<B>,
    rank: usize,
    ranks: usize,
    run: Option<&RunIdentity>,
) {
    let share = Share { rank: rank as u64, ranks: ranks as u64 };
    dumper.update(|state| state.claim.attach(share, run.map(Checkpoints::of)));
}
