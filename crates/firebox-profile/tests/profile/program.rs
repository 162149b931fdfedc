//! A module with its weights.

use std::io::{self, Cursor};

use firebox_core::Host;
use firebox_core::testing::LineModel;
use firebox_profile::{EtDump, Options, Program};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::outline;

fn blank() -> LineModel {
    LineModel::new(Host::new(), 0.0, 0.0)
}

fn weights(values: &[(&str, f64)]) -> Vec<u8> {
    let bytes: Vec<_> = values.iter().map(|(path, value)| (*path, value.to_le_bytes())).collect();
    let view = |bytes| TensorView::new(Dtype::F64, vec![1], bytes).unwrap();
    safetensors::serialize(bytes.iter().map(|(path, bytes)| (*path, view(bytes))), None).unwrap()
}

/// The line `2x + 1`, from a path, from bytes and from a reader.
fn loaded_each_way(options: Options) -> [Program<LineModel>; 3] {
    let bytes = weights(&[("slope", 2.0), ("intercept", 1.0), ("updates", 0.0)]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &bytes).unwrap();
    [
        Program::from_path(blank(), &file, options),
        Program::from_bytes(blank(), &bytes, options),
        Program::from_reader(blank(), Cursor::new(&bytes), options),
    ]
    .map(Result::unwrap)
}

#[test]
fn every_source_honours_the_size_of_the_debug_buffer() {
    for (size, kept) in [(8, 1), (7, 0)] {
        for program in loaded_each_way(Options::new().debug_buffer_size(size)) {
            assert_eq!(program.run_and_log("forward", |line| line.forward(3.0)).unwrap(), 7.0);
            let dir = tempfile::tempdir().unwrap();
            let (events, buffer) = (dir.path().join("new/a.etdp"), dir.path().join("new/b"));
            program.profiler().write(&events, &buffer).unwrap();

            let dump = EtDump::open(events, Some(&buffer)).unwrap();
            assert_eq!(dump.runs().map(|run| run.name()).collect::<Vec<_>>(), ["forward"]);
            assert_eq!(
                (dump.tensors().unwrap().len(), dump.dropped().tensors),
                (kept, 1 - kept as u64)
            );
        }
    }
}

#[test]
fn every_source_honours_disabled_profiling() {
    for program in loaded_each_way(Options::new().enabled(false)) {
        assert_eq!(program.run_and_log("forward", |line| line.forward(3.0)).unwrap(), 7.0);
        let dir = tempfile::tempdir().unwrap();
        let error = program.profiler().write(dir.path().join("a"), dir.path().join("b"));
        assert!(error.unwrap_err().to_string().contains("turned off"));
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn each_call_is_one_run_even_from_several_threads() {
    let program = Program::new(blank(), Options::new());
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| program.run("forward", |_| drop(firebox_profile::scope("layer"))));
        }
    });
    let runs: Vec<_> = program.profiler().etdump().unwrap().runs().map(outline).collect();
    assert_eq!(runs, ["forward(layer)"; 4]);
}

#[test]
fn weights_that_do_not_fit_are_refused_by_name() {
    let refusal = |loaded: firebox_core::Result<Program<_>>| loaded.unwrap_err().to_string();
    let options = Options::new();
    let partial = weights(&[("slope", 2.0), ("updates", 0.0)]);
    assert!(refusal(Program::from_bytes(blank(), partial, options)).contains("`intercept`"));
    assert!(refusal(Program::from_bytes(blank(), b"junk", options)).contains("no safetensors"));
    assert!(refusal(Program::from_path(blank(), "absent.st", options)).contains("absent.st"));
    assert!(refusal(Program::from_reader(blank(), io::repeat(1), options)).contains("far larger"));
}
