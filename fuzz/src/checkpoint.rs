//! A checkpoint. An input's first byte chooses one of its files, and the rest replaces that.

use std::fs;
use std::path::Path;

use firebox_checkpoint::internal::{Snapshot, Store, USER, score, summary};
use firebox_checkpoint::{Goal, Saved, read_weights, read_weights_of};
use firebox_core::{Error, Record, Result, Role};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::Seeds;

const MANIFEST: &str = "manifest.json";
const FILES: [&str; 5] =
    ["state.cbor", "weights.safetensors", "averaged.safetensors", "state.safetensors", MANIFEST];

pub(crate) fn prepare(folder: &Path) -> Result<Seeds> {
    let tensors = |role| Record::new().with_tensor("w", vec![1.0f32, 2.0].into()).with_role(role);
    let learner = Record::new()
        .with("updates", &7)?
        .with_child("model", tensors(Role::Weight).shared())
        .with_child("average", tensors(Role::Average).shared())
        .with_child("gradients", tensors(Role::Gradient));
    let user = Record::new().with_child("a", learner.clone()).with_child("b", learner);
    let mut summary = summary(7, 1);
    summary.score = Some(score("loss", Goal::Minimize, 0.5, Some("ten items")));

    let mut store = Store::open(folder.join("run"))?;
    store.save(Snapshot::new(summary, vec![Record::new().with_child(USER, user); 2])?)?;
    store.wait()?;
    fs::rename(Saved::latest(store.folder())?.path(), folder.join("whole"))?;
    fs::create_dir(folder.join("changed"))?;
    let seed =
        |(index, name)| Ok([vec![index], fs::read(folder.join("whole").join(name))?].concat());
    (0..).zip(FILES).map(seed).collect()
}

pub(crate) fn read(folder: &Path, input: &[u8]) -> Result<()> {
    let Some((&index, content)) = input.split_first() else { return Ok(()) };
    let (chosen, changed) = (FILES[usize::from(index) % FILES.len()], folder.join("changed"));
    let whole = |name| fs::read(folder.join("whole").join(name));
    let mut manifest: Value = serde_json::from_slice(&whole(MANIFEST)?).map_err(Error::new)?;
    for name in FILES {
        let bytes = match name {
            _ if name == chosen => content.to_vec(),
            MANIFEST => manifest.to_string().into(),
            _ => whole(name)?,
        };
        let hash = String::from_iter(Sha256::digest(&bytes).iter().map(|it| format!("{it:02x}")));
        manifest["files"][name] = json!({"bytes": bytes.len(), "sha256": hash});
        fs::write(changed.join(name), bytes)?;
        if name == MANIFEST {
            fs::write(changed.join("manifest.sha256"), format!("{hash}  {MANIFEST}\n"))?;
        }
    }
    drop((Saved::best(&changed), read_weights(&changed), read_weights_of(&changed, "a")));
    Saved::open(&changed)?.read().map(drop)
}
