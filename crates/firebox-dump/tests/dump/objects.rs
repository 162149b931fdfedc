//! Whatever holds a tensor, and whichever Python saved it, it is found or reported.

use std::fs;

use firebox_dump::{Comparator, Reason, Side, Status, Verdict, load_tensor};

use crate::{compared, fixture, listed, ramp};

/// The file has exactly these names, of which those without a `!` are 0 to 5 in two rows.
#[track_caller]
fn check(file: &str, names: &str) -> Side {
    let side = Side::open(fixture(file)).unwrap();
    let expected = Vec::from_iter(names.split('|').map(|name| name.trim_matches([' ', '!'])));
    assert_eq!(Vec::from_iter(side.names()), expected, "{file}");
    for name in names.split('|').filter(|name| !name.contains('!')) {
        let tensor = side.load(name.trim_matches(' ')).unwrap();
        let found = (tensor.shape(), tensor.to_f64s());
        assert_eq!(found, (&[2, 3][..], ramp(&[6]).to_f64s()), "{file}: {name}");
    }
    side
}

#[test]
fn a_tensor_is_found_whatever_holds_it() {
    let names = "named.0 | named.1 | plain.inner | slots.inner | namespace.inner | argument.1 | \
        state.1 | setter.inner | set.0 | frozen.0 | deque.0 | items.0 | items.note | ordered.a | \
        ordered.note | counter.a | by_tensor.0.moment | by_tensor.0.key | by.7 | by.0.5 | by.None | \
        by.(1, a) | by.raw | by.8 | by.text | by.größe\n | model.0.weight | model.0.mean | subclass | \
        annotated | annotated.note | parameter | parameter.note | shared.0.w | shared.1.w | \
        parent.inner | parent.child.inner | ring.1";
    for file in ["holders.pt", "holders1.pt", "holders5.pt"] {
        check(&format!("objects/{file}"), names);
    }
    let names = "keyword.given | wrapper.local | storage! | by.Color(1) | by.device(cpu)";
    let side = check("objects/rarities.pt", names);
    assert_eq!(side.load("storage").unwrap(), ramp(&[6]));
    check("objects/meta.pt", "meta | meta.mean");
}

#[test]
fn torchscript_has_its_weights_read_even_when_frozen() {
    check("objects/script.pt", "weight");
    let frozen = Side::open(fixture("objects/frozen.pt")).unwrap();
    assert_eq!(frozen.load("constants.0").unwrap().len(), 6);
}

#[test]
fn arrays_read_alike_in_every_protocol() {
    let names = "plain | fortran | matrix | records.flag | records.x | records.in.y | \
        records.in.name! | rows.pad! | rows.row | ragged.0 | ragged.1.deep | masked | masked.mask! | \
        masked.fill_value! | scalar! | empty! | swapped!";
    let pickles = (0..=5).map(|protocol| format!("objects/arrays{protocol}.pkl"));
    for file in pickles.chain(["objects/arrays.pt".into()]) {
        let side = check(&file, names);
        let values = |name| side.load(name).unwrap().to_f64s();
        assert_eq!(values("masked.mask"), [0.0, 0.0, 0.0, 0.0, 0.0, 1.0], "{file}");
        assert_eq!(side.load("scalar").unwrap(), 2.5f32.into(), "{file}");
        assert_eq!(side.load("empty").unwrap().shape(), [0, 3], "{file}");
        let starts = [0.0, 12.0, 4.0, 16.0, 8.0, 20.0];
        let swapped = starts.map(|start| [0.0, 1.0, 2.0, 3.0].map(|at| start + at));
        assert_eq!(values("swapped"), swapped.as_flattened(), "{file}");
        assert_eq!(side.load("swapped").unwrap().shape(), [3, 2, 4], "{file}");
    }
}

#[test]
fn plain_pickles_of_tensors_are_read() {
    for protocol in [0, 2, 4] {
        check(&format!("objects/tensors{protocol}.pkl"), "w | t | p");
    }
}

#[test]
fn numpys_files_may_have_records_and_objects() {
    check("objects/records.npy", "flag | x | in.y | in.name!");
    check("objects/dict.npy", "a | b.0");
    let names = "plain | records.flag | records.x | records.in.y | records.in.name! | rows.pad! | \
        rows.row | ragged.0 | ragged.1.deep";
    check("objects/arrays.npz", names);
}

#[test]
fn what_was_appended_to_a_file_is_read_or_reported() {
    check("objects/appended.npy", "appended | 1");
    check("objects/appended.pkl", "0.a | 1.a");
    let dir = tempfile::tempdir().unwrap();
    let twice = dir.path().join("twice.pt");
    fs::write(&twice, fs::read(fixture("old/legacy.pth")).unwrap().repeat(2)).unwrap();
    let report = compared(&Comparator::new(), &twice, &twice);
    assert_eq!((report.count(Status::Pass), report.verdict()), (2, Verdict::Mismatch));
    fs::write(&twice, fs::read(fixture("bare.pt")).unwrap().repeat(2)).unwrap();
    assert!(load_tensor(&twice).unwrap_err().to_string().contains("another archive follows"));
}

#[test]
fn files_of_python_2_and_of_old_pytorch_read_alike() {
    for protocol in 0..=2 {
        let names = "plain | größe | classic.inner | modern.inner | deque.0 | by.7";
        check(&format!("old/python2_{protocol}.pkl"), names);
    }
    check("old/python2_dict.npy", "a");
    check("old/python2_longs.npy", "x");
    check("old/legacy.pth", "w | p");
    check("old/tar.pth", "w | p");
    check("old/torch1.1.pt", "model.weight | array");
}

#[test]
fn what_cannot_be_read_is_a_skipped_row_and_no_match() {
    let names = "sparse! | csr! | quantized! | nested! | meta! | complex! | strings! | numbers! | \
        array! | file.0! | fine";
    check("objects/unreadable.pt", names);
    let file = fixture("objects/unreadable.pt");
    let report = compared(&Comparator::new(), &file, &file);
    assert_eq!((report.count(Status::Pass), report.verdict()), (1, Verdict::Mismatch));
    let mut skipped = report.tensors().iter().filter(|row| row.name != "fine");
    assert!(skipped.all(|row| row.reason == Some(Reason::LoadFailed)), "{report}");
}

#[test]
fn keys_with_one_path_are_not_paired_by_the_order_of_their_dict() {
    let files = ["colliding", "colliding_reversed"].map(|n| fixture(&format!("objects/{n}.pt")));
    let report = compared(&Comparator::new().strict(true), &files[0], &files[1]);
    assert_eq!((report.count(Status::Pass), report.verdict()), (4, Verdict::Match));
}

#[test]
fn a_name_that_two_tensors_share_loads_neither_as_a_weight() {
    let tensors = firebox_dump::internal::late_tensors(&fixture("objects/colliding.pt")).unwrap();
    let error = firebox_core::internal::late::fetch(&tensors["a.b"]).unwrap_err().to_string();
    assert!(error.contains("several tensors in the file have this name"), "{error}");
}

#[test]
fn the_data_of_a_pickled_array_stays_in_the_file() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("large");
    // The state of an array of `len` bytes, whose data is a string between these operations.
    let load = |len: u32, before: &[u8], data: &[u8], after: &[u8]| {
        let dtype = b"\x85cnumpy\ndtype\n(U\x02u1tR(K\x03U\x01|NNNK\x01tb\x89";
        let [len, stored] = [len, data.len() as u32].map(u32::to_le_bytes);
        let state: [&[u8]; 8] = [b"(K\x01J", &len, dtype, before, &stored, data, after, b"t."];
        fs::write(&path, state.concat()).unwrap();
        load_tensor(&path).unwrap()
    };
    // Protocol 2 has each byte as a character, which from 128 on takes two bytes.
    let bytes = Vec::from_iter((0..=255u8).cycle().take(100_001));
    let text = String::from_iter(bytes.iter().map(|&byte| char::from(byte)));
    let tensor = load(100_001, b"c_codecs\nencode\nX", text.as_bytes(), b"U\x06latin1\x86R");
    assert!(tensor.bytes() == bytes);
    let beyond_the_limit_on_text = vec![7; 65 << 20];
    assert!(
        load(65 << 20, b"B", &beyond_the_limit_on_text, b"").bytes() == beyond_the_limit_on_text
    );
}

#[test]
fn a_name_in_an_archive_may_be_any_bytes() {
    let mut bytes = fs::read(fixture("bare.pt")).unwrap();
    while let Some(at) = bytes.windows(5).position(|window| window == b"bare/") {
        bytes[at + 1] = 0xe4;
    }
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("x"), bytes).unwrap();
    assert_eq!(Vec::from_iter(listed(&dir).iter().map(|row| row.status)), [Status::Pass]);
}
