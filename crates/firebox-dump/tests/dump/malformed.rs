//! One test for each way in which a file can be wrong or ask for too much.

use std::fs;
use std::io::{Cursor, Write};

use firebox_dump::{Comparator, Reason, Rules, Status, Verdict, load_tensor};
use zip::write::SimpleFileOptions;

use crate::{compared, dumped, fixture, ramp};

#[track_caller]
fn check_refused(bytes: &[u8], why: &str) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("x.pt");
    fs::write(&path, bytes).unwrap();
    let error = load_tensor(&path).unwrap_err().to_string();
    assert!(error.contains(why), "{error}");
}

fn zipped(name: &str, bytes: &[u8]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file(name, SimpleFileOptions::default()).unwrap();
    zip.write_all(bytes).unwrap();
    zip.finish().unwrap().into_inner()
}

fn pickled(parts: &[&[u8]]) -> Vec<u8> {
    zipped("archive/data.pkl", &parts.concat())
}

fn npy(descr: &str, shape: &str) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}\n");
    [b"\x93NUMPY\x02\0", &(header.len() as u32).to_le_bytes()[..], header.as_bytes()].concat()
}

fn safetensors(header: &str) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes()[..], header.as_bytes()].concat()
}

fn position(bytes: &[u8], wanted: &[u8]) -> usize {
    bytes.windows(wanted.len()).position(|window| window == wanted).unwrap()
}

#[test]
fn a_pickle_may_not_be_deep_endless_or_huge() {
    check_refused(&pickled(&[b")", &[0x85; 100_000], b"."]), "nested more than 64 deep");
    check_refused(&pickled(&[b"X\0\0\0\x01ab"]), "cut short");
    check_refused(&pickled(&[b"R."]), "stack is empty");
    check_refused(&pickled(&[b"\x8d\0\0\0\0\0\x01\0\0"]), "cut short");
    check_refused(&[&b"(V"[..], &vec![b'a'; 64 << 20], b"\n."].concat(), "limit of 64 MiB");
    // Each tuple holds the one before twice, which makes 2^60 paths to a reference.
    let long_key = [&b"}T\0\x40\0\0"[..], &[b'k'; 0x4000]].concat();
    check_refused(&pickled(&[&long_key, b"NQ", &b"2\x86".repeat(60), b"s."]), "over 64 MiB");
    // Each instance has the next as its state, which adds nothing to the path.
    let chain = [b"N)R".repeat(10_000), b"b".repeat(9_999)].concat();
    check_refused(&pickled(&[&chain, b"."]), "nested more than 64 deep");
}

#[test]
fn cycles_and_shared_containers_without_tensors_cost_nothing() {
    check_refused(&pickled(&[b"]q\0h\0a."]), "a `list`, not a tensor");
    check_refused(&pickled(&[b")", &b"2\x86".repeat(60), b"."]), "a `tuple`, not a tensor");
}

#[test]
fn a_pickled_type_may_not_hold_itself() {
    let dtype = b"cnumpy\ndtype\n(U\x02V4tRq\0(K\x03U\x01|(h\0)tNNK\x04tb";
    check_refused(&pickled(&[b"(K\x01)", dtype, b"\x89U\0t."]), "nested too deep");
}

#[test]
fn an_npy_header_is_screened() {
    check_refused(&npy("'<f4'", "(4294967296, 4294967296, 2)"), "too large");
    check_refused(&npy("'<f4'", "(1000000,)"), "cut short");
    check_refused(&npy("'<f4'", &format!("({})", "1,".repeat(33))), "33 dimensions");
    check_refused(&npy(&"[".repeat(5000), "()"), "plain array");
    check_refused(&npy(&" ".repeat(20_000), "()"), "the limit is 10000");
    check_refused(&npy("[('a', '<f4', (4294967296, 4294967296))]", "(2,)"), "too large");
    check_refused(&npy("'|O'", "()"), "is not supported");
}

#[test]
fn a_safetensors_header_must_fit_its_file() {
    let tensor = r#""x": {"dtype": "F32", "shape": [1000], "data_offsets": [0, 4000]}"#;
    check_refused(&safetensors(&format!("{{{tensor}}}")), "cut short");
    check_refused(
        &safetensors(&format!("{{{}}}", tensor.replace("4000", "4"))),
        "header is damaged",
    );
    check_refused(b"\0\0\0\0\x01\0\0\0{}", "the limit is 32 MiB");
    check_refused(b"", "not a safetensors");
}

#[test]
fn a_newer_dump_is_not_called_damaged() {
    for rest in ["", r#", "value": {"dtype": "F3", "shape": [], "data_offsets": [0, 0]}"#] {
        let header = format!(r#"{{"__metadata__": {{"firebox.dump_format": "2"}}{rest}}}"#);
        check_refused(&safetensors(&header), "dump format 2 needs a newer firebox");
    }
}

#[test]
fn a_member_may_not_inflate_without_bound() {
    let mut bytes = zipped("x.npy", &npy("'<f4'", "(0,)"));
    let size = position(&bytes, b"PK\x01\x02") + 24;
    bytes[size..size + 4].copy_from_slice(&0xf000_0000u32.to_le_bytes());
    check_refused(&bytes, "would grow to 4026531840");
}

#[test]
fn a_flipped_bit_in_an_archive_is_noticed() {
    let mut bytes = fs::read(fixture("bare.pt")).unwrap();
    let data = position(&bytes, ramp(&[6]).bytes());
    bytes[data + 4] ^= 1;
    check_refused(&bytes, "checksum");
}

#[test]
fn a_damaged_file_is_reported_and_the_rest_goes_on() {
    let run =
        || dumped(|d| ["a", "b", "c"].iter().for_each(|name| d.dump(name, ramp(&[9])).unwrap()));
    let (whole, damaged) = (run(), run());
    let path = damaged.path().join("step=0___rank=0___dump_index=2___name=b.safetensors");
    fs::write(&path, &fs::read(&path).unwrap()[..20]).unwrap();

    for (baseline, target) in [(&whole, &damaged), (&damaged, &whole)] {
        let report = compared(&Comparator::new(), baseline, target);
        assert_eq!((report.count(Status::Pass), report.verdict()), (2, Verdict::Mismatch));
        let row = &report.tensors()[1];
        assert_eq!(row.reason, Some(Reason::LoadFailed));
        assert!(row.error.as_ref().unwrap().contains("name=b.safetensors: the file is cut short"));
        compared(&Comparator::new().rules(Rules::sglang()), baseline, target).assert_match();
    }
}

#[test]
fn a_damaged_container_is_reported_whatever_the_filter() {
    let run = || dumped(|dumper| dumper.dump("a", ramp(&[9])).unwrap());
    let (whole, damaged) = (run(), run());
    fs::write(damaged.path().join("weights.npz"), b"PK\x03\x04").unwrap();
    for (baseline, target) in [(&whole, &damaged), (&damaged, &whole)] {
        let report = compared(&Comparator::new().filter("^a$"), baseline, target);
        assert_eq!(report.verdict(), Verdict::Mismatch);
        assert!(report.to_string().contains("weights.npz: the archive is damaged"), "{report}");
    }
}
