//! An optimizer's state: Burn's own record of it as named MessagePack, with the id of each path.
//!
//! This line of Burn hands the state over only whole, so it cannot pass one parameter at a time.

use std::sync::{Mutex, PoisonError};

use burn021::module::{AutodiffModule, ParamId};
use burn021::optim::Optimizer;
use burn021::record::{
    DoublePrecisionSettings, FullPrecisionSettings, NamedMpkBytesRecorder, Recorder,
};
use burn021::tensor::backend::{AutodiffBackend, Backend};
use burn021::tensor::get_device_settings;
use firebox_core::internal::{late, precision};
use firebox_core::{Backend as _, Context, DType, HostTensor, Record, Result, Role, Tensors, bail};

use crate::Burn;
use crate::host::host_dtype;
use crate::walk::Slot;

/// A recorder converts all floats to its own precision, in both directions.
type Single = NamedMpkBytesRecorder<FullPrecisionSettings>;
type Double = NamedMpkBytesRecorder<DoublePrecisionSettings>;

/// The float type in which Burn loads the state.
fn loaded_dtype<B: Backend>(backend: &Burn<B>) -> DType {
    host_dtype(get_device_settings::<B>(backend.device()).float_dtype.into())
}

/// The type in which a parameter of `dtype` takes its steps.
pub(crate) fn step_dtype<B: Backend>(backend: &Burn<B>, dtype: DType) -> DType {
    precision::step_dtype(dtype, loaded_dtype(backend))
}

pub(crate) fn save<B: AutodiffBackend, M: AutodiffModule<B>, O: Optimizer<M, B> + 'static>(
    optimizer: &O,
    backend: &Burn<B::InnerBackend>,
    slots: &Tensors<Slot>,
) -> Result<Record> {
    let ids = Tensors::from_iter(slots.iter().map(|(path, slot)| (path.clone(), slot.id.val())));
    let is_double = slots.values().any(|slot| step_dtype(backend, slot.dtype) == DType::F64);
    let optimizer = Mutex::new(optimizer.clone());
    let save = move || {
        let state = optimizer.lock().unwrap_or_else(PoisonError::into_inner).to_record();
        let packed = match is_double {
            true => Recorder::<B>::record(&Double::new(), state, ()),
            false => Recorder::<B>::record(&Single::new(), state, ()),
        };
        let packed = HostTensor::vector(packed.context(|| "cannot save the optimizer")?);
        Record::new().with_tensor("state", packed).with("ids", &ids)
    };
    // Like the weights, state in main memory is left for a checkpoint's own thread to copy.
    Ok(if backend.is_cpu() { late::record(save) } else { save()? }.with_role(Role::Optimizer))
}

/// An optimizer like `optimizer` with the state of `record`, and the ids that it has for the paths.
pub(crate) fn load<B: AutodiffBackend, M: AutodiffModule<B>, O: Optimizer<M, B>>(
    optimizer: &O,
    backend: &Burn<B::InnerBackend>,
    slots: &Tensors<Slot>,
    record: &Record,
) -> Result<(O, Tensors<ParamId>)> {
    let (packed, loaded_as) =
        (late::fetch(record.tensor("state")?)?.bytes().to_vec(), loaded_dtype(backend));
    let mut trainable = slots.iter().filter(|(_, slot)| slot.is_trainable);
    if let Some((path, slot)) = trainable.find(|(_, slot)| step_dtype(backend, slot.dtype) != loaded_as)
        // Each tensor names its type. Plain SGD has none, and so resumes in any.
        && packed.windows(5).any(|word| word == b"dtype")
    {
        bail!("{}", precision::cannot_load(path, slot.dtype, loaded_as));
    }
    let state = match loaded_as {
        DType::F64 => Recorder::<B>::load(&Double::new(), packed, backend.device()),
        _ => Recorder::<B>::load(&Single::new(), packed, backend.device()),
    };
    let state = state.context(|| "the saved state is that of another optimizer")?;
    let ids = record.get::<Tensors<u64>>("ids")?.into_iter().map(|(path, id)| (path, id.into()));
    Ok((optimizer.clone().load_record(state), ids.collect()))
}
