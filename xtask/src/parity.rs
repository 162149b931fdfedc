/// Not built yet.
#[derive(clap::Args, Default)]
pub(crate) struct Parity {}

impl Parity {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
