use firebox_core::Result;
use firebox_engine::Position;

use super::Loader;
use crate::plan::Plan;

/// A rank's share of all items of `loader`, in batches with their indices. Whatever would leave out,
/// repeat or change an item is turned off.
pub fn each_once<I: 'static, T>(
    loader: &Loader<I, T>,
    rank: usize,
    world_size: usize,
) -> Result<impl Iterator<Item = Result<(Vec<usize>, T)>> + use<I, T>> {
    let Loader { mut stages, mut settings, .. } = loader.clone();
    let (batching, mut position) = (&mut settings.batching, Position::default());
    (position.rank, position.world_size) = (rank, world_size);
    (batching.order.shuffle, batching.order.sampler, batching.drops_last) = (None, None, false);
    stages.augments.clear();
    settings.check(&position)?;
    let plan = Plan::new(&settings.batching, position)?;
    Ok((0..plan.len()).map(move |batch| {
        let indices = plan.picks(batch)?.iter().map(|pick| pick.index).collect();
        Ok((indices, stages.load(&plan, batch)?))
    }))
}
