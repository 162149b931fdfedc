mod delimited;
mod numbers;
mod records;
mod types;

use std::collections::HashSet;
use std::fmt::Debug;
use std::fs;

use firebox_core::Result;
use firebox_data::{Dataset, Table};
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Review {
    text: String,
    label: String,
    score: f64,
    count: u32,
}

const CLEAN: &str = "text,label,score,count\n\
    \"Good, really\",pos,0.5,3\n\
    \"Très \"\"mauvais\"\"\",neg,-2.25,0\n\
    \"two\nlines\",007,1234.75,12000\n";

fn open<T: DeserializeOwned>(name: &str, content: impl AsRef<[u8]>) -> Result<Table<T>> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), content).unwrap();
    Table::open(folder.path().join(name))
}

#[track_caller]
fn rows<T: DeserializeOwned + Clone>(name: &str, content: &str) -> Vec<T> {
    open(name, content).unwrap().rows().to_vec()
}

/// Requires the rows of [`CLEAN`], and its fingerprint.
#[track_caller]
fn assert_is_clean(table: Result<Table<Review>>, case: &str) {
    let table = table.unwrap_or_else(|error| panic!("{case}: {error}"));
    let expected = [
        ("Good, really", "pos", 0.5, 3),
        ("Très \"mauvais\"", "neg", -2.25, 0),
        ("two\nlines", "007", 1234.75, 12000),
    ];
    let found = table.rows().iter().map(|row| (&*row.text, &*row.label, row.score, row.count));
    assert_eq!(Vec::from_iter(found), expected, "{case}");
    // Checkpoints hold it.
    assert_eq!(table.fingerprint().unwrap(), "table 86d4adb00090", "{case}");
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(expected), "{expected:?} is not in: {message}");
}

#[test]
fn any_change_to_the_rows_changes_the_fingerprint() {
    let fingerprint = |text: &str| open::<Review>("a.csv", text).unwrap().fingerprint();
    for (old, new) in [("Good", "good"), ("0.5", "0.6"), (",3\n", ",4\n"), ("y\",pos", "yp\",os")] {
        assert_ne!(fingerprint(&CLEAN.replace(old, new)), fingerprint(CLEAN), "{new}");
    }
}

#[test]
fn mapping_names_the_row_that_fails() {
    let table = open::<Review>("a.csv", CLEAN).unwrap();
    let counts = table.map(|row| Ok(row.count)).unwrap();
    assert_eq!(counts.rows(), [3, 0, 12000]);
    assert_refused(table.map(|row| Ok(u8::try_from(row.count)?)), "row 3: ");
}

#[test]
fn the_fingerprint_of_a_mapped_table_follows_the_file_and_the_results() {
    let letters = |text: &str, most: usize| {
        let first = |row: &Review| Ok(row.text.chars().take(most).collect::<HashSet<_>>());
        open::<Review>("a.csv", text).unwrap().map(first).unwrap().fingerprint()
    };
    assert_eq!(letters(CLEAN, 9), letters(CLEAN, 9));
    assert_ne!(letters(CLEAN, 9), letters(CLEAN, 2));
    assert_ne!(letters(CLEAN, 9), letters(&CLEAN.replace("0.5", "0.6"), 9));
}

#[test]
fn a_file_that_cannot_be_a_table_is_named() {
    assert_refused(Table::<Review>::open("missing.csv"), "cannot read missing.csv: ");
    assert_refused(open::<Review>("a.csv", ""), "a.csv: it has no rows");
    assert_refused(open::<Review>("a.csv", "text,label,score,count\n"), "it has no rows");
    assert_refused(open::<Review>("a.jsonl", "\n"), "it has no rows");
    assert_refused(open::<Review>("a.csv", b"text\nok\ncaf\xe9\n"), "line 3 is not UTF-8");
}
