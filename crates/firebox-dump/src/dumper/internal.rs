use firebox_core::internal::owner::Checkpoints;
use firebox_core::internal::run::RunIdentity;
use firebox_core::{Backend, Host, Result};

use super::folder::Share;
use super::{DumpConfig, Dumper};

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

/// A dumper that writes files even in a replay, where all others write to the replay's trace.
pub fn replay_dumper(config: DumpConfig) -> Result<Dumper<Host>> {
    Dumper::open(Host::new(), config, false)
}
