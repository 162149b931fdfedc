//! What the names of files do and do not decide, and what becomes of the rest of a folder.

use std::fs;
use std::io::Write;

use firebox_dump::{Comparator, Reason, Report, Rules, Status, Verdict};
use tempfile::TempDir;
use zip::write::SimpleFileOptions;

use crate::{compared, fixture, listed, toml};

/// Two files with the same six keys, of which one differs.
const PAIR: [&str; 2] = ["objects/noise_baseline.npz", "objects/noise_target.npz"];

/// A folder of fixtures under other names.
fn folder(files: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (name, file) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::copy(fixture(file), path).unwrap();
    }
    dir
}

fn counts(report: &Report) -> [usize; 3] {
    [Status::Pass, Status::Fail, Status::Skip].map(|status| report.count(status))
}

#[test]
fn two_files_are_compared_whatever_their_names() {
    let names = [
        "step=100.ckpt",
        "step=200.ckpt",
        "rank=1.npy",
        "epoch=3-step=7.ckpt",
        "name=resnet.pth",
        "step=1___rank=2.safetensors",
        "step=0___rank=0___dump_index=1___name=x.pt",
        "step=5___rank=1___dump_index=9___name=y___layer=2.pt",
        ".hidden",
    ];
    let dir = folder(&names.map(|name| (name, "objects/colliding.pt")));
    for (baseline, target) in names.iter().flat_map(|a| names.iter().map(move |b| (a, b))) {
        let strict = Comparator::new().strict(true);
        let report = compared(&strict, dir.path().join(baseline), dir.path().join(target));
        assert_eq!((counts(&report), report.verdict()), ([4, 0, 0], Verdict::Match), "{report}");
    }
}

#[test]
fn only_a_dump_has_the_labels_of_its_name() {
    let label = |name| {
        let row = listed(folder(&[(name, "bare.pt")])).remove(0);
        (row.name, row.step, row.rank)
    };
    assert_eq!(label("step=100.ckpt"), ("step=100".into(), None, None));
    assert_eq!(label("rank=3.pt"), ("rank=3".into(), None, None));
    assert_eq!(label("step=100___name=x.pt"), ("x".into(), Some(100), None));
    assert_eq!(label("step=1___rank=2___dump_index=3___name=x.pt"), ("x".into(), Some(1), Some(2)));
}

#[test]
fn checkpoints_in_folders_meet_their_namesakes() {
    let baseline = folder(&[("step=100.ckpt", PAIR[0]), ("step=200.ckpt", PAIR[1])]);
    let target = folder(&[("step=200.ckpt", PAIR[1]), ("step=300.ckpt", PAIR[0])]);
    let report = compared(&Comparator::new(), baseline, target);
    assert_eq!((counts(&report), report.only_in_baseline().count()), ([6, 0, 6], 6));
}

#[test]
fn the_tensors_within_a_dump_are_compared_unless_the_rules_are_sglangs() {
    let dump = "step=3___rank=0___dump_index=1___name=out.pt";
    let dir = folder(&[(dump, "objects/tensors2.pkl")]);
    let rows = listed(&dir);
    let labels = Vec::from_iter(rows.iter().map(|row| (&*row.name, row.step, row.status)));
    assert_eq!(labels, ["out.w", "out.t", "out.p"].map(|name| (name, Some(3), Status::Pass)));

    let by = |comparator: Comparator| compared(&comparator, &dir, &dir);
    let whole = by(Comparator::new().rules(Rules::sglang()));
    assert_eq!((counts(&whole), whole.tensors()[0].reason), ([0, 0, 1], Some(Reason::NotATensor)));
    assert_eq!(counts(&by(Comparator::new().filter("^out$"))), [3, 0, 0]);
    let ignored = by(Comparator::new().rules(toml("[[tensor]]\nname = 'out'\nignore = true")));
    assert!(ignored.tensors().is_empty() && !ignored.to_string().contains("match no name"));
}

#[test]
fn a_folder_has_all_its_files_read_or_named() {
    let dir = folder(&[
        ("a.txt", "bare.pt"),
        (".b.npy", "fortran.npy"),
        ("c", "objects/tensors0.pkl"),
        ("._a.pt", "make.py"),
        (".draft.partial", "bare.pt"),
        ("model.onnx", "make.py"),
        ("more/d.pt", "bare.pt"),
    ]);
    let report = compared(&Comparator::new(), &dir, &dir);
    assert_eq!((counts(&report), report.verdict()), ([5, 0, 0], Verdict::Match));
    let paths =
        ["._a.pt", ".draft.partial", "model.onnx", "more"].map(|name| dir.path().join(name));
    let json = serde_json::to_value(&report).unwrap();
    assert_eq!(json["not_read"], serde_json::json!([paths.clone(), paths].concat()));
    let text = report.to_string();
    assert!(text.starts_with("The runs match in what could be compared"), "{text}");
    assert!(text.contains("Not read:") && report.to_html().contains("model.onnx"), "{text}");
}

#[test]
fn a_file_that_promises_tensors_and_has_none_is_damaged() {
    for name in ["last.ckpt", "x.pkl", "MODEL.PT", "model.pt.gz"] {
        let dir = folder(&[("a.pt", "bare.pt"), (name, "make.py")]);
        let report = compared(&Comparator::new(), &dir, &dir);
        assert_eq!((counts(&report), report.verdict()), ([1, 0, 1], Verdict::Mismatch), "{name}");
    }
}

#[test]
fn no_member_of_an_archive_vanishes() {
    let dir = tempfile::tempdir().unwrap();
    let mut zip = zip::ZipWriter::new(fs::File::create(dir.path().join("all.zip")).unwrap());
    for (name, file) in [("a", "fortran.npy"), ("policy.pth", "bare.pt"), ("notes", "make.py")] {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(&fs::read(fixture(file)).unwrap()).unwrap();
    }
    zip.finish().unwrap();
    let reasons = Vec::from_iter(listed(&dir).iter().map(|row| row.reason));
    assert_eq!(reasons, [None, Some(Reason::LoadFailed), Some(Reason::NotATensor)]);
}
