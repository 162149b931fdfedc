//! A module's optimizer, as one optimizer for each parameter.
//!
//! Burn saves and loads a `ModuleOptimizer` only whole, by way of two copies. Here each parameter
//! has a clone of the user's optimizer with only its own state, so that state can pass to and from a
//! checkpoint one parameter at a time. The steps, and their bits, are the same.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::OnceLock;

use burn::module::{Module, ModuleMapper, ModuleVisitor, Param, ParamGroup, ParamId};
use burn::optim::{GradientsParams, ModuleOptimizer, OptimizerRecord, SgdConfig};
use burn::tensor::{DType as BurnDType, Device, Float, FloatDType, Tensor};
use firebox_core::internal::late;
use firebox_core::internal::precision::{cannot_load, step_dtype};
use firebox_core::{Backend, Context, DType, Record, Result, Role, Tensors, bail, ensure, warning};

use crate::host::{burn_dtype, host_dtype};
use crate::walk::{self, Change, Slot, Visit};
use crate::{Burn, BurnTensor, optimizer_state};

pub(crate) struct Optimizer {
    /// The user's optimizer, without any state.
    blank: ModuleOptimizer,
    of_parameter: HashMap<ParamId, ModuleOptimizer>,
    /// A second handle on loaded state, until its first step. Such state is a view of Burn's pack,
    /// and an update in place would keep that pack alive beside its copy for the rest of the run.
    packed: HashMap<ParamId, ModuleOptimizer>,
    /// The default float type of the model's device.
    usual_dtype: DType,
    /// Set once a state that cannot be loaded has been warned of.
    has_warned: OnceLock<()>,
}

impl Optimizer {
    pub(crate) fn new(given: ModuleOptimizer, backend: &Burn, slots: &Tensors<Slot>) -> Self {
        let usual_dtype = host_dtype(backend.device().settings().float_dtype.into());
        let (mut blank, mut of_parameter) = (given, HashMap::new());
        // An optimizer that has trained before keeps its state.
        if !blank.to_record().is_empty() {
            for &Slot { id, .. } in slots.values() {
                // Adding a group drops the state of its parameters.
                let others = ParamGroup::all().exclude(ParamGroup::from_ids(vec![id]));
                of_parameter
                    .insert(id, blank.clone().with_group(others, SgdConfig::new().build(), None));
            }
            blank = blank.load_record(OptimizerRecord::default());
        }
        Self {
            blank,
            of_parameter,
            packed: HashMap::new(),
            usual_dtype,
            has_warned: OnceLock::new(),
        }
    }

    /// Updates the parameters at the paths of `gradients`, which must fit them.
    pub(crate) fn step<M: Module>(
        &mut self,
        rate: f64,
        module: M,
        gradients: Tensors<BurnTensor>,
    ) -> M {
        walk::change(module, Step { optimizer: self, rate, gradients })
    }

    pub(crate) fn forget(&mut self, id: ParamId) {
        self.of_parameter.remove(&id);
        self.packed.remove(&id);
    }

    /// The first of `paths` whose step depends on its value other than by weight decay.
    pub(crate) fn find_scaled_step(
        &self,
        module: &impl Module,
        paths: &BTreeSet<String>,
    ) -> Option<String> {
        walk::visit(module, Probe { blank: &self.blank, paths, found: None }).found
    }

    /// The type in which a parameter takes its steps. Asking Burn for its default device may start a
    /// GPU, so a model in `f32` does not ask.
    fn step_dtype(&self, parameter: DType) -> DType {
        match (parameter, self.usual_dtype) {
            (DType::F32, DType::F32) => DType::F32,
            _ => step_dtype(parameter, optimizer_state::loaded_dtype().unwrap_or(DType::F32)),
        }
    }

    /// A child for each parameter that has state.
    pub(crate) fn save(&self, backend: &Burn, slots: &Tensors<Slot>) -> Result<Record> {
        let mut owners = HashMap::new();
        // Of a parameter's places, the optimizer knows the first that trains.
        for (path, slot) in walk::in_order(slots) {
            let owner = owners.entry(slot.id).or_insert((path, slot));
            if slot.is_trainable && !owner.1.is_trainable {
                *owner = (path, slot);
            }
        }
        let state = |(id, (path, slot)): (_, (&String, &Slot))| {
            Some((path.clone(), self.step_dtype(slot.dtype), self.of_parameter.get(&id)?.clone()))
        };
        let states = Vec::from_iter(owners.into_iter().filter_map(state));
        self.warn_if_unloadable(&states);

        let is_cpu = backend.is_cpu();
        let save = move || {
            states.iter().try_fold(Record::new(), |all, (path, _, state)| {
                let saved =
                    if is_cpu { optimizer_state::save_later } else { optimizer_state::save };
                Ok(
                    match saved(state)
                        .context(|| format!("cannot save the optimizer of `{path}`"))?
                    {
                        Some(state) => all.with_child(path, state),
                        None => all,
                    },
                )
            })
        };
        // Like the weights, state in main memory is left for a checkpoint's own thread to copy.
        Ok(if is_cpu { late::record(save) } else { save()? }.with_role(Role::Optimizer))
    }

    /// Warns if Burn would load the state in another float type, which a resume refuses. The user
    /// should learn that at the first save.
    fn warn_if_unloadable(&self, states: &[(String, DType, ModuleOptimizer)]) {
        let mut unusual = states
            .iter()
            .filter(|(_, dtype, _)| (*dtype, self.usual_dtype) != (DType::F32, DType::F32));
        let loaded_as = || optimizer_state::loaded_dtype().unwrap_or(DType::F32);
        if let Some((path, dtype, state)) = unusual.find(|(_, dtype, _)| *dtype != loaded_as())
            && self.has_warned.set(()).is_ok()
            && !state.to_record().is_empty()
        {
            warning!("{}", cannot_load(path, *dtype, loaded_as()));
        }
    }

    /// Fails unless `record` is the state of such an optimizer. This reads none of its tensors.
    pub(crate) fn check(&self, slots: &Tensors<Slot>, record: &Record) -> Result<()> {
        for (path, state) in record.children() {
            let Some(slot) = slots.get(path) else { bail!("the model has no `{path}`") };
            for tensor in state.tensors().values() {
                let (saved, loaded_as) = (tensor.dtype(), optimizer_state::loaded_dtype()?);
                let steps_in = self.step_dtype(slot.dtype);
                let is_widened = step_dtype(saved, loaded_as) == loaded_as && steps_in == loaded_as;
                ensure!(
                    saved == loaded_as || is_widened,
                    "{}",
                    cannot_load(path, saved, loaded_as)
                );
            }
            optimizer_state::check_kind(&self.blank, slot.id, path, state)?;
        }
        Ok(())
    }

    /// This optimizer with the state of a [checked](Self::check) `record`.
    pub(crate) fn loaded(&self, slots: &Tensors<Slot>, record: &Record) -> Result<Self> {
        let mut of_parameter = HashMap::new();
        for (path, slot) in slots {
            if let Some(state) = record.children().get(path) {
                of_parameter
                    .insert(slot.id, optimizer_state::load(&self.blank, slot.id, path, state)?);
            }
        }
        Ok(Self {
            blank: self.blank.clone(),
            packed: of_parameter.clone(),
            of_parameter,
            has_warned: self.has_warned.clone(),
            ..*self
        })
    }
}

impl fmt::Debug for Optimizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ModuleOptimizer")
    }
}

struct Step<'a> {
    optimizer: &'a mut Optimizer,
    rate: f64,
    gradients: Tensors<BurnTensor>,
}

impl Change for Step<'_> {
    fn float<const D: usize>(&mut self, path: &str, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let gradient = self.gradients.remove(path).map(BurnTensor::into_tensor::<D, Float>);
        let Some(Ok(gradient)) = gradient else { return param };
        let own = gradient.dtype();
        let wide = match self.optimizer.step_dtype(host_dtype(own)) {
            same if same == host_dtype(own) => own,
            wider => burn_dtype(wider).unwrap_or(own),
        };
        let mut gradients = GradientsParams::new();
        gradients.register(
            param.id,
            if wide == own { gradient } else { gradient.cast(FloatDType::from(wide)) },
        );

        let Optimizer { blank, of_parameter, packed, .. } = &mut *self.optimizer;
        let _held_for_this_step = packed.remove(&param.id);
        let optimizer = of_parameter.entry(param.id).or_insert_with(|| blank.clone());
        let alone = Alone { path: path.into(), param: cast(param, wide) };
        cast(optimizer.step(self.rate, alone, gradients).param, own)
    }
}

/// Finds a parameter whose step scales with its value. It steps the weights 0 and 2, each with a
/// positive and a negative gradient. Decay alone leaves the same gap between them both times.
struct Probe<'a> {
    blank: &'a ModuleOptimizer,
    paths: &'a BTreeSet<String>,
    found: Option<String>,
}

impl Visit for Probe<'_> {
    fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<D>>) {
        if self.found.is_some() || !self.paths.contains(path) {
            return;
        }
        let number = |value: f64| Tensor::<D>::full([1; D], value, &param.device());
        let step = |weight, gradient| {
            let mut gradients = GradientsParams::new();
            gradients.register(param.id, number(gradient).without_autodiff());
            let param = Param::initialized(param.id, number(weight).require_grad());
            let stepped =
                self.blank.clone().step(0.125, Alone { path: path.into(), param }, gradients);
            stepped.param.val().into_scalar::<f64>()
        };
        let [up, down] = [-16.0, 16.0].map(|gradient| step(2.0, gradient) - step(0.0, gradient));
        self.found = ((up - down).abs() > 1e-4).then(|| path.into());
    }
}

fn cast<const D: usize>(param: Param<Tensor<D>>, dtype: BurnDType) -> Param<Tensor<D>> {
    if param.dtype() == dtype {
        return param;
    }
    let value = param.val().without_autodiff().cast(FloatDType::from(dtype));
    walk::with_value(param, value)
}

/// One parameter as a module. It keeps its path, by which an optimizer finds its group.
#[derive(Clone, Debug)]
struct Alone<const D: usize> {
    path: String,
    param: Param<Tensor<D>>,
}

impl<const D: usize> Module for Alone<D> {
    fn map<M: ModuleMapper>(self, mapper: &mut M) -> Self {
        mapper.enter_module(&self.path, "Alone");
        let param = mapper.map_float(self.param);
        mapper.exit_module(&self.path, "Alone");
        Self { param, ..self }
    }

    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        self.param.visit(visitor);
    }

    fn collect_devices(&self, devices: Vec<Device>) -> Vec<Device> {
        self.param.collect_devices(devices)
    }

    fn to_device(self, device: &Device) -> Self {
        Self { param: Module::to_device(self.param, device), ..self }
    }

    fn fork(self, device: &Device) -> Self {
        Self { param: self.param.fork(device), ..self }
    }

    fn valid(&self) -> Self {
        Self { param: self.param.valid(), path: self.path.clone() }
    }

    fn train(self) -> Self {
        Self { param: self.param.train(), ..self }
    }

    fn materialize(self) -> Self {
        self
    }
}
