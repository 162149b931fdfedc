//! What serde lets a row be.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{assert_refused, open, rows};

#[derive(Clone, Debug, PartialEq, Deserialize)]
enum Mood {
    Good,
    #[serde(rename = "1")]
    One,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Row {
    #[serde(alias = "sentiment")]
    mood: Mood,
    is_spam: bool,
    word_count: Option<u8>,
    #[serde(default)]
    tokens: Vec<u16>,
}

#[test]
fn enums_truths_options_and_lists_are_read_from_text_and_from_json() {
    let expected = [
        Row { mood: Mood::Good, is_spam: true, word_count: None, tokens: vec![1, 2] },
        Row { mood: Mood::One, is_spam: false, word_count: Some(3), tokens: vec![] },
    ];
    let text = "Sentiment,Is Spam,wordCount,tokens\ngood,TRUE,,\"[1, 2]\"\n1,no,3,[]\n";
    assert_eq!(rows::<Row>("a.csv", text), expected);
    let json = r#"{"mood": "Good", "is_spam": true, "word_count": null, "tokens": [1, 2.0]}
                  {"mood": 1, "is_spam": 0, "word_count": 3}"#;
    assert_eq!(rows::<Row>("a.jsonl", json), expected);
    for (old, new, expected) in [
        ("\n1,", "\n-1,", "line 3, column 1 (\"Sentiment\"): unknown variant `-1`"),
        ("TRUE", "maybe", "\"maybe\" is not true or false"),
        ("2]", "-2]", "column 4 (\"tokens\"), item 2: -2 is not a number from 0 to 65535"),
    ] {
        assert_refused(open::<Row>("a.csv", text.replace(old, new)), expected);
    }
}

#[test]
fn a_map_takes_every_column() {
    let text = "Prices\nb;a\n1,5;2\n3;4\n";
    let first = BTreeMap::from([("a".to_owned(), 2.0), ("b".to_owned(), 1.5)]);
    assert_eq!(rows::<BTreeMap<String, f64>>("a.csv", text)[0], first);
    let untyped = rows::<Value>("a.csv", "a,b,c,d,e\n007,7,0.5,true,\n");
    assert_eq!(untyped, [json!({"a": "007", "b": 7, "c": 0.5, "d": true, "e": null})]);
    assert_refused(open::<Value>("a.csv", "a,a\n1,2\n"), "line 1: two columns are \"a\"");
}

#[test]
fn a_column_of_the_exact_name_wins() {
    #[derive(Clone, Debug, PartialEq, Deserialize)]
    struct Label {
        label: u8,
    }
    assert_eq!(rows::<Label>("a.csv", "Label,label\n1,2\n"), [Label { label: 2 }]);
    assert_refused(open::<Label>("a.csv", "Label,LABEL\n1,2\n"), "could both be \"label\"");
}

#[test]
fn a_field_without_a_name_may_meet_an_empty_last_column() {
    #[derive(Clone, Debug, PartialEq, Deserialize)]
    struct Indexed {
        #[serde(rename = "")]
        index: Option<u8>,
        label: u8,
    }
    assert_eq!(rows::<Indexed>("a.csv", "label,\n1,\n"), [Indexed { index: None, label: 1 }]);
}

#[test]
fn a_type_may_refuse_other_columns() {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Strict {
        #[allow(dead_code, reason = "no row is ever made")]
        label: u8,
    }
    assert_refused(open::<Strict>("a.csv", "label,more\n1,2\n"), "unknown field `more`");
}

#[test]
fn one_column_may_be_a_plain_value() {
    assert_eq!(rows::<String>("a.csv", "text\na; b\nc\ntext\n"), ["a; b", "c", "text"]);
    assert_refused(open::<f64>("a.csv", "x\n1\n2\n1,5\n"), "line 4 has 2 cells");
}
