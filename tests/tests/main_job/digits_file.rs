use std::fs;

use tempfile::tempdir;

use crate::{small_model, succeeds, summary, train};

#[test]
fn digits_as_a_spreadsheet_saves_them_train_like_clean_ones() {
    let weights = |cell: fn(usize) -> String, between: &str, end: &str| {
        let line = |n: usize| {
            let numbers = (0..64).map(|place| (n * place) % 17).chain([n % 10]);
            Vec::from_iter(numbers.map(cell)).join(between) + end
        };
        let folder = tempdir().unwrap();
        fs::write(folder.path().join("digits.csv"), String::from_iter((0..50).map(line))).unwrap();
        let out = folder.path().join("out");
        let options = [small_model("flex"), "--epochs=1", "--data-dir"];
        succeeds(train("flex", &out).args(options).arg(folder.path()));
        summary(&out)["weights_sha256"].take()
    };
    let clean = weights(|number| number.to_string(), ",", "\n");
    assert_eq!(weights(|number| format!("\"{number}.0\""), ";", ";\r\n"), clean);
}
