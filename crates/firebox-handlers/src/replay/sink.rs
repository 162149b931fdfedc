//! Takes the tensors of the replayed iteration: it dumps most of them, and keeps the range of each.

use std::fmt::Display;

use firebox_core::internal::probe::{Kind, Sight};
use firebox_core::{Context, Error, Host, Result};
use firebox_dump::Dumper;
use firebox_journal::origin::Observation;

#[derive(Debug, Default)]
pub(super) struct Sink {
    pub(super) dumper: Dumper<Host>,
    /// How many samples the batch has on this rank, or 0 if that is not known.
    pub(super) samples: usize,
    pub(super) observations: Vec<Observation>,
    pub(super) dumps: usize,
    /// The first error. It waits here, because a layer has no way to return it.
    pub(super) failure: Option<Error>,
}

impl Sink {
    pub(super) fn take(&mut self, sight: Sight<'_>) {
        if self.failure.is_none() {
            self.failure = self.try_take(sight).err();
        }
    }

    fn try_take(&mut self, Sight { kind, name, tags, tensor }: Sight<'_>) -> Result<()> {
        let tensor = tensor.context(|| format!("cannot read `{name}`"))?;
        self.observations.push(Observation::new(kind, name, &tensor, self.samples));
        let prefix = match kind {
            Kind::Weight => "param__",
            Kind::Data => "batch__",
            Kind::Output | Kind::Own | Kind::Loss => "",
            Kind::OutputGradient => "grad__",
            Kind::Gradient => "grad__param__",
            Kind::Updated => "updated__",
            Kind::Input | Kind::BatchGradient => return Ok(()),
        };
        let tags = Vec::from_iter(tags.iter().map(|(key, value)| (&**key, value as &dyn Display)));
        self.dumps += usize::from(self.dumper.dir().is_some());
        self.dumper.dump_tagged(&format!("{prefix}{name}"), tensor, &tags)
    }
}
