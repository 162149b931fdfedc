//! The profiler on Burn.

#![cfg(feature = "flex")]
#![allow(clippy::unwrap_used, reason = "tests")]

use std::fs;
use std::io::Cursor;

use burn::module::Param;
use burn::optim::SgdConfig;
use burn::prelude::*;
use firebox::burn::{BurnModel, BurnModule};
use firebox::checkpoint::write_weights;
use firebox::handlers::{Profile, trainer};
use firebox::profile::{EtDump, Options, Program};
use firebox::{HostTensor, Learner, Limit, Weights};
use tempfile::{TempDir, tempdir};

/// `x + gain * y`, which is their sum only once the saved gain of 1 has been loaded.
#[derive(Module, Debug)]
struct Add {
    gain: Param<Tensor<2>>,
}

impl Add {
    fn new(device: &Device) -> Self {
        Self { gain: Param::from_data([[0.0]], device) }
    }

    fn forward(&self, x: Tensor<2>, y: Tensor<2>) -> Tensor<2> {
        x + y * self.gain.val()
    }
}

type AddProgram = Program<BurnModule<Add>>;

const SUM: [f32; 4] = [1.5, 1.0, 11.0, 4.25];

fn inputs(device: &Device) -> (Tensor<2>, Tensor<2>) {
    let x = Tensor::from_data([[1.0, 2.0], [3.0, 4.0]], device);
    (x, Tensor::from_data([[0.5, -1.0], [8.0, 0.25]], device))
}

fn blank() -> BurnModule<Add> {
    BurnModule::new(Add::new(&Device::flex())).unwrap()
}

/// The same weights from a path, from borrowed and owned bytes, and from a reader.
fn loaded_each_way(options: Options) -> [AddProgram; 4] {
    let dir = tempdir().unwrap();
    let path = dir.path().join("add.safetensors");
    let gain = HostTensor::new([1, 1], vec![1.0f32]).unwrap();
    write_weights(&path, &[("gain".into(), gain)].into()).unwrap();
    let bytes = fs::read(&path).unwrap();
    [
        Program::from_path(blank(), &path, options),
        Program::from_bytes(blank(), &bytes[..], options),
        Program::from_bytes(blank(), bytes.clone(), options),
        Program::from_reader(blank(), Cursor::new(bytes), options),
    ]
    .map(Result::unwrap)
}

/// Runs `forward`, checks its output, and writes the profile.
fn execute(program: &AddProgram) -> firebox::Result<TempDir> {
    let (x, y) = inputs(&Device::flex());
    let output = program.run_and_log("forward", |add| add.forward(x, y)).unwrap();
    assert_eq!(output.into_data(), TensorData::new(SUM.to_vec(), [2, 2]));
    let dir = tempdir().unwrap();
    program.profiler().write(dir.path().join("run.etdp"), dir.path().join("tensors"))?;
    Ok(dir)
}

fn profile_of(program: &AddProgram) -> EtDump {
    let dir = execute(program).unwrap();
    let [events, buffer] = ["run.etdp", "tensors"].map(|name| fs::read(dir.path().join(name)));
    EtDump::from_bytes(&events.unwrap(), Some(&buffer.unwrap())).unwrap()
}

#[test]
fn running_a_method_keeps_its_output_and_generates_an_etdump() {
    let [from_path, ..] = loaded_each_way(Options::new().debug_buffer_size(10_000_000));
    let dump = profile_of(&from_path);
    assert_eq!(dump.version(), 0);
    assert_eq!(Vec::from_iter(dump.runs().map(|run| run.name())), ["forward"]);
    assert!(dump.runs().all(|run| run.event_count() > 0));
    assert_eq!(dump.summary().scope("forward").unwrap().count, 1);
    assert_eq!(dump.tensors().unwrap()[0].tensor, HostTensor::new([2, 2], SUM.to_vec()).unwrap());
}

#[test]
fn bytes_and_readers_honour_the_options_as_a_path_does() {
    for (size, kept, dropped) in [(10_000_000, 1, 0), (size_of_val(&SUM) - 1, 0, 1)] {
        for program in loaded_each_way(Options::new().debug_buffer_size(size)) {
            let dump = profile_of(&program);
            assert_eq!(dump.summary().scope("forward").unwrap().count, 1);
            assert_eq!((dump.tensors().unwrap().len(), dump.dropped().tensors), (kept, dropped));
        }
    }
    for program in loaded_each_way(Options::new().enabled(false)) {
        assert!(execute(&program).unwrap_err().to_string().contains("turned off"));
    }
}

#[test]
fn profiling_a_training_logs_its_tensors_and_changes_no_weight() {
    let (dir, device) = (tempdir().unwrap(), Device::flex().autodiff());
    let [plain, profiled] = [false, true].map(|is_enabled| {
        let model = BurnModel::new(Add::new(&device), SgdConfig::new().init()).unwrap();
        let mut trainer = trainer(Learner::new(model, 0.25), |cx, batch: &(Tensor<2>, _)| {
            let sum = cx.user.module().forward(batch.0.clone(), Tensor::clone(&batch.1));
            cx.user.optimize(sum.clone().sum())?;
            Ok(sum)
        })
        .unwrap();
        let profile = Profile::in_dir(&dir).skip(1).options(Options::new().enabled(is_enabled));
        trainer.attach(profile.tensor("sum", Tensor::<2>::clone)).unwrap();
        trainer.run([inputs(&device)], Limit::epochs(3)).unwrap();
        trainer.user().model().read_weights().unwrap()
    });
    assert_eq!(plain, profiled);

    let dump = EtDump::open(dir.path().join("profile.etdp"), None).unwrap();
    for name in ["forward", "backward", "optimizer"] {
        assert_eq!(dump.summary().scope(name).unwrap().count, 2, "{name}");
    }
    // The gradient is the sum of `y`, so each step lowers the gain by a quarter of 7.75.
    let firsts = dump.tensors().unwrap().into_iter().map(|logged| logged.tensor.to_f64s()[0]);
    assert_eq!(Vec::from_iter(firsts), [1.0, 2.0].map(|steps| 1.0 - 0.5 * steps * 7.75 / 4.0));
}
