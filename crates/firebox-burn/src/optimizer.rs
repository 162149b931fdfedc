//! An optimizer's state by the path of each parameter.
//!
//! Burn files it under ids that differ in each process, in a record that can be read only as a
//! burnpack: entries named `<id>.<field>`, and each id's path as metadata.

use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};

use burn::optim::{ModuleOptimizer, OptimizerRecord};
use burn::tensor::TensorData;
use burn_pack::{Reader, Scalar, Writer};
use firebox_core::{Context, Record, Result, Tensors, bail, ensure};

use crate::host::{to_data, to_host};
use crate::walk::Slot;

const SCALARS: &str = "scalars";

#[derive(Default)]
struct State {
    record: Record,
    scalars: BTreeMap<String, Scalar>,
}

pub(crate) fn save(optimizer: ModuleOptimizer, slots: &Tensors<Slot>) -> Result<Record> {
    let copied = optimizer.to_record();
    // While this clone lives, the next update cannot reuse the memory of the state.
    drop(optimizer);
    let packed = copied.into_bytes().context(|| "cannot pack its state")?;
    let reader = Reader::from_bytes(packed).context(|| "cannot unpack its state")?;
    let mut states = HashMap::<String, State>::new();
    for (name, &scalar) in reader.scalars() {
        let (id, field) = name.split_once('.').unwrap_or((name, ""));
        states.entry(id.into()).or_default().scalars.insert(field.into(), scalar);
    }
    for tensor in reader.into_tensors().context(|| "cannot unpack its state")? {
        let (name, dtype, shape, _, bytes) = tensor.into_parts().context(|| "cannot unpack it")?;
        let (id, field) = name.split_once('.').unwrap_or((&name, ""));
        let tensor = to_host(TensorData::from_bytes(bytes, shape.clone(), dtype), &shape)?;
        let record = &mut states.entry(id.into()).or_default().record;
        *record = std::mem::take(record).with_tensor(field, tensor);
    }
    slots.iter().try_fold(Record::new(), |all, (path, slot)| {
        let Some(state) = states.remove(&slot.id.val().to_string()) else { return Ok(all) };
        Ok(all.with_child(path, state.record.with(SCALARS, &state.scalars)?))
    })
}

/// An optimizer like `optimizer`, with the state of `record`.
pub(crate) fn load(
    optimizer: &ModuleOptimizer,
    slots: &Tensors<Slot>,
    record: &Record,
) -> Result<ModuleOptimizer> {
    let (mut tensors, mut parameters) = (Vec::new(), Vec::new());
    for (path, state) in record.children() {
        let Some(slot) = slots.get(path) else { bail!("the model has no `{path}`") };
        let id = slot.id.val();
        for (field, tensor) in state.tensors() {
            let (bytes, shape, dtype) = to_data(tensor, tensor.shape())?.into_parts();
            let name = format!("{id}.{field}");
            tensors.push(burn_pack::Tensor::new(name, dtype, shape, Some(id), bytes));
        }
        parameters.push((id, path, state.get::<BTreeMap<String, Scalar>>(SCALARS)?));
    }
    let mut writer = Writer::new(tensors);
    for (id, path, scalars) in parameters {
        writer = writer.with_metadata(&id.to_string(), path);
        for (field, scalar) in scalars {
            writer = writer.with_scalar(&format!("{id}.{field}"), scalar);
        }
    }
    let packed = writer.into_bytes().context(|| "cannot pack the optimizer's state")?;
    let packed = OptimizerRecord::from_bytes(packed).context(|| "cannot load the optimizer")?;
    let Ok(loaded) = catch_unwind(AssertUnwindSafe(|| optimizer.clone().load_record(packed)))
    else {
        bail!("Burn loads an optimizer on its default device, which failed: set BURN_DEVICE");
    };

    // Burn skips in silence what another kind of optimizer saved.
    let kept = save(loaded.clone(), slots)?;
    for (path, state) in record.children() {
        let fields = Vec::from_iter(state.tensors().keys());
        ensure!(
            kept.child(path).is_ok_and(|kept| kept.tensors().keys().eq(fields.iter().copied())),
            "the saved state of `{path}`, {fields:?}, is that of another optimizer"
        );
    }
    Ok(loaded)
}
