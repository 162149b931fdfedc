use firebox_core::Result;
use firebox_data::TableFormat;
use serde::de::DeserializeOwned;

use super::assert_refused;

/// The `cells` of a column, beside another that has `beside` in each row.
fn column<T: DeserializeOwned + Copy>(
    separator: char,
    beside: &str,
    cells: &[&str],
) -> Result<Vec<T>> {
    let lines = cells.iter().map(|cell| format!("\"{cell}\"{separator}\"{beside}\"\n"));
    let format = TableFormat::new().without_header().separator(separator);
    let table = format.parse::<(T, String)>(String::from_iter(lines).as_bytes())?;
    Ok(table.rows().iter().map(|row| row.0).collect())
}

#[test]
fn a_number_with_one_meaning_is_read() {
    for (cell, expected) in [
        ("1,5", 1.5),
        ("0,123", 0.123),
        ("1234,567", 1234.567),
        ("-1,2345", -1.2345),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1,234,567", 1_234_567.0),
        ("1\u{a0}234,567", 1234.567),
        ("1'234.5", 1234.5),
        ("1,234E+03", 1234.0),
        ("+.1", 0.1),
        ("0.30000000000000004", 0.1 + 0.2),
        ("-inf", f64::NEG_INFINITY),
    ] {
        assert_eq!(column::<f64>(';', "x", &[cell]).unwrap(), [expected], "{cell}");
    }
}

#[test]
fn the_rest_of_a_column_settles_an_ambiguous_number() {
    for (cells, expected) in [
        (["1,234", "0,5"], 1.234),
        (["1,234", "2,345.5"], 1234.0),
        (["1.234", "0.5"], 1.234),
        (["1.234", "2.345,5"], 1234.0),
        (["1.234", "1.000.000"], 1234.0),
    ] {
        assert_eq!(column::<f64>(';', "x", &cells).unwrap()[0], expected, "{cells:?}");
    }
    assert_eq!(column::<u8>(',', "x", &["16.000", "0.000"]).unwrap(), [16, 0]);
    assert_eq!(column::<f64>(',', "x", &["1.234"]).unwrap(), [1.234]);
    assert_eq!(column::<f64>(';', "0.5", &["1.234"]).unwrap(), [1.234]);
}

#[test]
fn a_number_that_stays_ambiguous_is_refused() {
    for (separator, beside, cells) in [
        (',', "x", &["1,234"][..]),
        (';', "x", &["1,234", "12"]),
        (',', "x", &["1,234", "0.5"]),
        (';', "0,5", &["1,234"]),
        (';', "x", &["1.234"]),
        ('\t', "0,5", &["1.234"]),
        (',', "x", &["1.234", "0,5"]),
        (';', "x", &["1,234", "0,5", "1,234.5"]),
    ] {
        let expected = format!("line 1, column 1: \"{}\" is ambiguous", cells[0]);
        assert_refused(column::<f64>(separator, beside, cells), &expected);
    }
    for cell in ["12.000", "12,000"] {
        assert_refused(column::<u32>(',', "0.5", &[cell]), "is ambiguous");
    }
}

#[test]
fn a_stated_decimal_mark_settles_all_and_refuses_the_other() {
    let with = |mark, text: &str| {
        TableFormat::new().without_header().decimal(mark).parse::<(f64, f64)>(text.as_bytes())
    };
    assert_eq!(with(',', "1,234;1.234").unwrap().rows(), [(1.234, 1234.0)]);
    assert_eq!(with('.', "1,234;1.234").unwrap().rows(), [(1234.0, 1.234)]);
    assert_refused(with(',', "1;0.5"), "\"0.5\" is not a number");
    assert_refused(with(';', "1;2"), "the decimal mark is '.' or ','");
}

#[test]
fn whole_numbers_lose_no_digit() {
    let cells = ["9007199254740993.0", "-1.50e1", "0e-5", "100e-2", "+7"];
    assert_eq!(column::<i64>(',', "x", &cells).unwrap(), [9_007_199_254_740_993, -15, 0, 1, 7]);
    assert_refused(column::<i64>(',', "x", &["3.00000000000000000001"]), "not a whole number");
    assert_refused(column::<i64>(',', "x", &["1e2000000000"]), "too large");
}

#[test]
fn what_only_resembles_a_number_is_refused() {
    let cells = [
        "n/a", "#DIV/0!", "(2.5)", "2.5-", "5%", "$5", "1,23,456", "1.2.3", "1 2", ".", "-", "1e",
        "１",
    ];
    for cell in cells {
        assert_refused(column::<f64>(',', "x", &[cell]), "is not a number");
    }
    assert_refused(column::<f64>(',', "x", &["1e999"]), "too large");
    assert_refused(column::<f32>(',', "x", &["1e39"]), "the range of an f32");
}
