use firebox::data::Packed;
use firebox::events::{ITERATION_COMPLETED, Trigger};
use firebox::{Attachment, Cx, Persist, Result};
use sha2::{Digest, Sha256};

/// A hash of all global batches so far. It is taken of the slices that the ranks really trained on.
#[derive(Default)]
pub(crate) struct DataDigest(pub(crate) String);

impl<B, U, O> Attachment<B, U, Vec<Packed>, O> for DataDigest {
    fn name(&self) -> String {
        "data digest".into()
    }

    fn trigger(&self) -> Trigger {
        ITERATION_COMPLETED.into()
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        Some(&mut self.0)
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, Vec<Packed>, O>) -> Result<()> {
        let tokens = cx.batch().into_iter().flatten().flat_map(|sequence| &sequence.tokens);
        let own = Vec::from_iter(tokens.flat_map(|token| token.to_le_bytes()));
        let batch = cx.communicator().all_gather("data digest", &own)?.concat();
        self.0 = sha256([self.0.as_bytes(), &batch]);
        Ok(())
    }
}

pub(crate) fn sha256<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let digest = parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}
