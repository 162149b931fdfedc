use std::fs;
use std::path::Path;

use firebox_core::{DType, HostTensor};
use firebox_dump::{Comparator, Side, load_tensor};

use crate::{compared, dumped, fixture, floats, listed, ramp};

#[test]
fn nested_state_dicts_are_read_by_path_and_nothing_is_run() {
    for file in ["checkpoint.pt", "protocol1.pt", "legacy5.pt"] {
        let side = Side::open(fixture(file)).unwrap();
        assert_eq!(
            Vec::from_iter(side.names()),
            [
                "model.value.weight",
                "value",
                "complex",
                "state.0.0",
                "state.0.1.0",
                "annotated",
                "float8"
            ]
        );
        for name in ["model.value.weight", "state.0.1.0", "annotated"] {
            assert_eq!(side.load(name).unwrap(), ramp(&[2, 3]), "{file}: {name}");
        }
        let transposed = floats(&[0.0, 3.0, 1.0, 4.0, 2.0, 5.0]).reshape([3, 2]).unwrap();
        assert_eq!(side.load("value").unwrap(), transposed);
        assert_eq!(side.load("state.0.0").unwrap(), floats(&[4.0, 5.0]));
        let float8 = side.load("float8").unwrap();
        assert_eq!((float8.dtype(), float8.to_f64s()), (DType::F8E4M3, ramp(&[6]).to_f64s()));
        assert!(
            side.load("complex").unwrap_err().to_string().contains("complex64 is not supported")
        );
    }
    assert!(!Path::new("firebox-ran-a-pickle").exists());
}

#[test]
fn a_renamed_sglang_dump_is_known_by_its_meta() {
    let row = &listed(fixture("wrapped.pt"))[0];
    assert_eq!((&*row.name, row.step, row.rank), ("hidden", Some(4), Some(1)));
    assert_eq!(row.tags, [("layer".into(), "2".into())].into());
}

#[test]
fn an_npz_keeps_its_order() {
    let side = Side::open(fixture("arrays.npz")).unwrap();
    assert_eq!(Vec::from_iter(side.names()), ["second", "first"]);
    assert_eq!(side.load("first").unwrap(), HostTensor::vector(vec![0i64, 1, 2]));
}

#[test]
fn the_format_goes_by_content() {
    let dir = tempfile::tempdir().unwrap();
    fs::copy(fixture("fortran.npy"), dir.path().join("layer10.pt")).unwrap();
    fs::copy(fixture("bare.pt"), dir.path().join("layer2")).unwrap();
    fs::write(dir.path().join("config.json"), r#"{"a": 1,{"#).unwrap();
    let side = Side::open(&dir).unwrap();
    assert_eq!(Vec::from_iter(side.names()), ["layer2", "layer10"]);
    assert_eq!(side.load("layer10").unwrap().to_f64s(), ramp(&[6]).to_f64s());
}

#[test]
fn two_files_of_one_tensor_are_compared_whatever_their_names() {
    compared(&Comparator::new(), fixture("bare.pt"), fixture("fortran.npy")).assert_match();
}

#[test]
fn a_folder_around_one_run_stands_for_it() {
    let (root, run) = (tempfile::tempdir().unwrap(), dumped(|d| d.dump("x", 1.0f32).unwrap()));
    fs::rename(&run, root.path().join("dump_20260101")).unwrap();
    assert_eq!(Vec::from_iter(Side::open(&root).unwrap().names()), ["x"]);
}

#[test]
fn what_cannot_be_loaded_says_why() {
    for (file, why) in [
        ("sparse.pt", "`sparse_tensor` is not supported"),
        ("expanded.pt", "would grow to 4398046511104"),
        ("no_tensor.pt", "a `dict`, not a tensor"),
        ("arrays.npz", "2 tensors, not one"),
    ] {
        let error = load_tensor(fixture(file)).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}
