use super::{Review, assert_is_clean, assert_refused, open, rows};

const LINES: &str = r#"{"text":"Good, really","label":"pos","score":0.5,"count":3}
{"text":"Très \"mauvais\"","label":"neg","score":-2.25,"count":0}
{"text":"two\nlines","label":"007","score":1234.75,"count":12000}
"#;

#[test]
fn json_lines_read_like_the_same_rows_in_csv() {
    for text in [
        LINES.into(),
        format!("\u{feff}{}", LINES.replace('\n', "\r\n \r\n")),
        LINES.replace("\"text\"", "\"more\": [{}], \"Text\" ").replace('è', "\\u00e8"),
        LINES.replace(":3}", ":3.0}").replace("12000", "1.2e4").replace("0.5", "\"0.5\""),
    ] {
        for name in ["a.jsonl", "a.NDJSON", "a.json"] {
            assert_is_clean(open(name, &text), &text);
        }
    }
}

#[test]
fn a_string_takes_a_number_or_a_truth() {
    let labels = rows::<String>("a.jsonl", "7\n-1\n2.5\n18446744073709551615\ntrue\n\" a \"\n");
    assert_eq!(labels, ["7", "-1", "2.5", "18446744073709551615", "true", " a "]);
    assert_refused(open::<String>("a.jsonl", "123456789012345678901"), "may have lost digits");
}

#[test]
fn a_fault_is_named_with_its_line_column_and_cause() {
    for (old, new, expected) in [
        ("\"neg\"", "null", "a.jsonl: line 2, column \"label\": null is not text"),
        (":0}", ":0.5}", "line 2, column \"count\": 0.5 is not a whole number"),
        ("0.5", "\"1,234\"", "line 1, column \"score\": \"1,234\" is ambiguous"),
        ("\"label\":\"007\",", "", "line 3: there is no column \"label\", only \"text\""),
        ("0.5", "NaN", "line 1, column 46: it is not one JSON value: expected value at \"NaN,"),
        ("12000}", "120", "line 3, column 62: it is not one JSON value: EOF"),
        ("{\"text\":\"G", "[{\"text\":\"G", "line 1 begins a JSON array"),
    ] {
        assert_refused(open::<Review>("a.jsonl", LINES.replace(old, new)), expected);
    }
}

#[cfg(not(feature = "parquet"))]
#[test]
fn parquet_names_its_feature() {
    assert_refused(open::<Review>("a.parquet", "PAR1"), "needs firebox's feature `parquet`");
}

#[cfg(feature = "parquet")]
mod parquet {
    use firebox_core::Result;
    use firebox_data::Table;
    use serde::Deserialize;
    use serde::de::DeserializeOwned;

    use super::{Review, assert_is_clean, assert_refused, open};

    const SNAPPY: &[u8] = include_bytes!("../../fixtures/tables/reviews-snappy.parquet");
    const ZSTD: &[u8] = include_bytes!("../../fixtures/tables/reviews-zstd.parquet");

    fn reviews<T: DeserializeOwned>() -> Result<Table<T>> {
        open("a.parquet", SNAPPY)
    }

    #[test]
    fn files_of_pyarrow_read_like_the_same_rows_in_csv() {
        assert_is_clean(reviews(), "snappy");
        assert_is_clean(open("a.parquet", ZSTD), "zstd");
    }

    #[test]
    fn columns_keep_their_types() {
        #[derive(Debug, Deserialize)]
        #[allow(dead_code, reason = "it is printed")]
        struct Row {
            id: String,
            tokens: Vec<u16>,
            note: Option<String>,
            price: f64,
            day: String,
            image: Image,
        }
        #[derive(Debug, Deserialize)]
        #[allow(dead_code, reason = "it is printed")]
        struct Image {
            bytes: Vec<u8>,
        }
        assert_eq!(
            format!("{:?}", reviews::<Row>().unwrap().rows()[2]),
            "Row { id: \"4611686018427387905\", tokens: [3], note: None, price: 10.0, \
             day: \"2020-01-03\", image: Image { bytes: [137, 80] } }"
        );
    }

    #[test]
    #[allow(dead_code, reason = "no row is ever made")]
    fn a_fault_is_named_with_its_row_column_and_cause() {
        #[derive(Deserialize)]
        struct Small {
            count: u8,
        }
        #[derive(Deserialize)]
        struct Partly {
            count: u32,
            stars: u8,
        }
        #[derive(Deserialize)]
        struct Other {
            stars: u8,
        }
        assert_refused(reviews::<Small>(), "a.parquet: row 3, column \"count\": 12000.0 is not");
        assert_refused(reviews::<Partly>(), "no column \"stars\", only \"count\", \"Text\"");
        assert_refused(reviews::<Other>(), "it has only the columns \"id\", \"Text\"");
        assert_refused(open::<Review>("a.parquet", &SNAPPY[..900]), "a.parquet: ");
    }
}
