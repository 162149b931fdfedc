//! The optimizer state of one parameter, as a record and back.
//!
//! Burn files it under an id that differs in each process, in a record that can be read only as a
//! burnpack: entries named `<id>.<field>`, and the id's path as metadata.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use burn::module::ParamId;
use burn::optim::{ModuleOptimizer, OptimizerRecord};
use burn::tensor::{Device, TensorData};
use burn_pack::{Reader, Scalar, Writer};
use firebox_core::internal::late;
use firebox_core::{Context, DType, Error, HostTensor, Record, Result, Role, Tensors, ensure};

use crate::host::{host_dtype, to_data, to_host};

const SCALARS: &str = "scalars";

type Scalars = BTreeMap<String, Scalar>;

/// The float type in which Burn loads any optimizer's state.
pub(crate) fn loaded_dtype() -> Result<DType> {
    on_default_device(|| host_dtype(Device::default().settings().float_dtype.into()))
}

fn on_default_device<T>(call: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|_| {
        Error::new("Burn loads an optimizer on its default device, which failed: set BURN_DEVICE")
    })
}

/// A copy of the state, if there is any.
pub(crate) fn save(optimizer: &ModuleOptimizer) -> Result<Option<Record>> {
    let (tensors, scalars) = unpack(optimizer)?;
    to_record(tensors, &scalars)
}

/// Like [`save`], with late tensors. Burn tells their shapes only by copying them, so this copies
/// them once to learn those, and again when they are fetched.
pub(crate) fn save_later(optimizer: &ModuleOptimizer) -> Result<Option<Record>> {
    let (tensors, scalars) = unpack(optimizer)?;
    // The tensors come all at once, and the first to be fetched leaves the others here.
    let source = Arc::new(Mutex::new((optimizer.clone(), Tensors::new())));
    let later = |(field, tensor): (String, HostTensor)| {
        let (source, name) = (source.clone(), field.clone());
        let fetch = move || {
            let (optimizer, spare) = &mut *source.lock().unwrap_or_else(PoisonError::into_inner);
            if !spare.contains_key(&name) {
                *spare = unpack(optimizer)?.0;
            }
            spare.remove(&name).ok_or_else(|| Error::new("the optimizer's state has changed"))
        };
        (field, late::tensor(tensor.dtype(), tensor.shape(), fetch))
    };
    to_record(tensors.into_iter().map(later).collect(), &scalars)
}

fn to_record(tensors: Tensors<HostTensor>, scalars: &Scalars) -> Result<Option<Record>> {
    let is_empty = tensors.is_empty() && scalars.is_empty();
    let record = Record::new().with_role(Role::Optimizer).with_tensors(tensors);
    (!is_empty).then(|| record.with(SCALARS, scalars)).transpose()
}

fn unpack(optimizer: &ModuleOptimizer) -> Result<(Tensors<HostTensor>, Scalars)> {
    let field = |name: &str| name.split_once('.').map_or("", |(_id, field)| field).to_owned();
    let packed = optimizer.to_record().into_bytes().context(|| "cannot pack its state")?;
    let reader = Reader::from_bytes(packed).context(|| "cannot unpack its state")?;
    let scalars = reader.scalars().iter().map(|(name, &scalar)| (field(name), scalar)).collect();
    let mut tensors = Tensors::new();
    for tensor in reader.into_tensors().context(|| "cannot unpack its state")? {
        let (name, dtype, shape, _, bytes) = tensor.into_parts().context(|| "cannot unpack it")?;
        let data = TensorData::from_bytes(bytes, shape.clone(), dtype);
        tensors.insert(field(&name), to_host(data, &shape)?);
    }
    Ok((tensors, scalars))
}

/// An optimizer like `blank`, with `state` for the parameter that has this id and path.
pub(crate) fn load(
    blank: &ModuleOptimizer,
    id: ParamId,
    path: &str,
    state: &Record,
) -> Result<ModuleOptimizer> {
    let (id, mut tensors) = (id.val(), Vec::new());
    for (field, tensor) in state.tensors() {
        let (bytes, shape, dtype) = to_data(&late::fetch(tensor)?, tensor.shape())?.into_parts();
        tensors.push(burn_pack::Tensor::new(
            format!("{id}.{field}"),
            dtype,
            shape,
            Some(id),
            bytes,
        ));
    }
    let mut writer = Writer::new(tensors).with_metadata(&id.to_string(), path);
    for (field, scalar) in state.get::<Scalars>(SCALARS)? {
        writer = writer.with_scalar(&format!("{id}.{field}"), scalar);
    }
    let packed = writer.into_bytes().context(|| "cannot pack the optimizer's state")?;
    let packed = OptimizerRecord::from_bytes(packed).context(|| "cannot load the optimizer")?;
    on_default_device(|| blank.clone().load_record(packed))
}

/// Fails if another kind of optimizer saved `state`. Burn silently skips such state, so this loads a
/// miniature of it, and checks that all of it is kept.
pub(crate) fn check_kind(
    blank: &ModuleOptimizer,
    id: ParamId,
    path: &str,
    state: &Record,
) -> Result<()> {
    let mut miniature = state.clone();
    for (field, tensor) in state.tensors() {
        let one = HostTensor::from_f64s(tensor.dtype(), vec![1; tensor.shape().len()], &[0.0])?;
        miniature = miniature.with_tensor(field, one);
    }
    let (kept, scalars) = unpack(&load(blank, id, path, &miniature)?)?;
    let fields = Vec::from_iter(state.tensors().keys());
    ensure!(
        !scalars.is_empty() && kept.keys().eq(fields.iter().copied()),
        "the saved state of `{path}`, {fields:?}, is that of another optimizer"
    );
    Ok(())
}
