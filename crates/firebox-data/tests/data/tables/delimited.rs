use std::io::Write;

use firebox_data::TableFormat;
use flate2::write::GzEncoder;

use super::{CLEAN, Review, assert_is_clean, assert_refused, open, rows};

/// The clean file with `between` for each separator, and `end` after each row.
fn joined(between: &str, end: &str) -> String {
    let lines = [
        ["text", "label", "score", "count"],
        ["\"Good, really\"", "pos", "0.5", "3"],
        ["\"Très \"\"mauvais\"\"\"", "\"neg\"", "-2.25", "0"],
        ["\"two\nlines\"", "007", "\"1234.75\"", "12000"],
    ];
    lines.map(|cells| cells.join(between) + end).concat()
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let semicolons = joined(";", "\n");
    for text in [
        CLEAN.into(),
        CLEAN.trim_end().into(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        semicolons.clone(),
        joined("\t", "\n"),
        joined("|", "\n"),
        joined(" , ", " \n"),
        joined(",", ",\n"),
        joined(",", ",other\n"),
        joined(",", "\n\n  \n,,,\n"),
        joined(",", ",\n").replacen(",\n", "\n", 1),
        format!("sep=:\n{}", joined(":", "\n")),
        format!("Text, and its label\n\nExported;2020,,,\n{CLEAN}"),
        format!("Reviews;;;\n{semicolons}"),
        CLEAN.replace("text,label", "TEXT,\" Label \""),
        CLEAN.replace(",3\n", ",3\ntext,label,score,count\n"),
        CLEAN.replace(",3\n", ",3.0\n").replace("12000", "1.2e4"),
        semicolons.replace('.', ","),
        semicolons.replace('.', ",").replace("1234", "1.234").replace("12000", "12 000"),
        ",count,score,label,text\n0,3,.5,pos,\"Good, really\"\n\
         1,0,\u{2212}2.25,neg,Très \"mauvais\"\n2,12000,\"1,234.75\",007,\"two\nlines\"\n"
            .into(),
    ] {
        for name in ["a.csv", "a.TSV", "a"] {
            assert_is_clean(open(name, &text), &text);
        }
    }
}

#[test]
fn joined_files_with_byte_order_marks_gain_no_row() {
    let joined = "\u{feff}text,label\r\ngood,pos\r\n".repeat(2);
    let row = ("good".to_owned(), "pos".to_owned());
    assert_eq!(rows::<(String, String)>("a.csv", &joined), [row.clone(), row]);
}

#[test]
fn a_packed_file_reads_like_a_plain_one() {
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(CLEAN.as_bytes()).unwrap();
    assert_is_clean(open("a.csv.gz", packed.finish().unwrap()), "gzip");
}

#[test]
fn a_fault_is_named_with_its_line_column_and_cause() {
    for (old, new, expected) in [
        ("12000", "many", "a.csv: line 4, column 4 (\"count\"): \"many\" is not a number"),
        ("12000\n", "1\n\n\nx,y,,1\n", "line 8, column 3 (\"score\"): it is empty, but a number"),
        (
            ",0\n",
            ",-1\n",
            "line 3, column 4 (\"count\"): \"-1\" is not a number from 0 to 4294967295",
        ),
        (",3\n", ",3.5\n", "\"3.5\" is not a whole number"),
        (",3\n", ",\u{1b}[2J\n", "\"\\u{1b}[2J\" is not a number"),
        ("\"Good, really\"", "Good, really", "line 2 has 5 cells, but the header on line 1 has 4"),
        (",-2.25,0", "", "line 3 has 2 cells, but the header on line 1 has 4"),
        ("lines\"", "lines", "line 4, column 1: the cell's opening quote is never closed"),
        ("really\"", "really", "line 2, column 1: the cell goes on after its closing quote"),
        ("007", "\"0\"07", "line 5, column 2: the cell goes on after its closing quote"),
        ("label", "class", "no column \"label\", only \"text\", \"score\", \"count\", \"class\""),
        ("count", "text", "line 1: the columns \"text\" and \"text\" could both be \"text\""),
        ("text,label,score,count\n", "", "none of the columns \"text\", \"label\""),
    ] {
        assert_refused(open::<Review>("a.csv", CLEAN.replace(old, new)), expected);
    }
}

#[test]
fn a_separator_within_a_cell_cannot_hide_behind_an_empty_last_column() {
    let text = "text,label,note\nfine,pos,\ngood, really,pos,\n";
    assert_refused(open::<(String, String, String)>("a.csv", text), "line 3 has 4 cells");
}

#[test]
fn tabs_need_no_quoting_and_may_have_it() {
    let texts = |content| {
        Vec::from_iter(rows::<(u8, String)>("a.tsv", content).into_iter().map(|(_, text)| text))
    };
    assert_eq!(texts("n\ttext\n1\t\"Up\" is good\n2\t\"so\n"), ["\"Up\" is good", "\"so"]);
    assert_eq!(texts("n\ttext\n1\t\"begun\n2\tended\"\n"), ["\"begun", "ended\""]);
    assert_eq!(texts("n\ttext\n1\t\"a \"\"b\"\"\"\n2\t\"c\nd\"\n"), ["a \"b\"", "c\nd"]);
    assert_eq!(rows::<String>("a.tsv", "text\n\"c\nd\"\n"), ["c\nd"]);
    let escaped = "\"n\"\t\"text\"\n1\t\"a \\\"b\\\"\"\n";
    assert_refused(open::<(u8, String)>("a.tsv", escaped), "double each quote within");
}

#[test]
fn text_stays_as_it_is_typed() {
    let cells = ["007", "3.0", "1,234", "1e3", "NA", "true", "", "=1+1", "a;b", "5\" nail"];
    let lines = cells.map(|cell| format!("{cell}|x\n")).concat();
    let read = rows::<(String, char)>("a.csv", &format!("a|b\n{lines}\" kept \"|x\n  cut |x\n"));
    let read = Vec::from_iter(read.into_iter().map(|(cell, _)| cell));
    assert_eq!(read, [&cells[..], &[" kept ", "cut"]].concat());
}

#[test]
fn rows_without_a_header_go_by_position() {
    let bare = TableFormat::new().without_header();
    assert_eq!(bare.parse::<Review>(b"a,b,1,2").unwrap().rows()[0].count, 2);
    for text in ["1,16\n0,3\n", "\"1\";\"16.0\"\r\n\r\n0;3,0", "1\t16\t\n0\t3\t\n", "1, 16\n0, 3"] {
        assert_eq!(bare.parse::<Vec<u8>>(text.as_bytes()).unwrap().rows(), [[1, 16], [0, 3]]);
    }
    assert_eq!(bare.parse::<(f64, f64)>(b"1,5;2,5\n").unwrap().rows(), [(1.5, 2.5)]);
    assert_eq!(bare.clone().separator(' ').parse::<[u8; 2]>(b"1 2").unwrap().rows(), [[1, 2]]);
    assert_refused(bare.parse::<Vec<u8>>(b"1,2\n3\n"), "line 2 has 1 cell, but line 1 has 2");
    assert_refused(bare.parse::<Vec<u8>>(b"a,b\n1,2\n"), "line 1, column 1: \"a\" is not a number");
    assert_refused(bare.parse::<(u8, u8)>(b"1,2,3\n"), "column 3: the type has no place for it");
    assert_refused(bare.separator('§').parse::<u8>(b"1"), "'§' cannot be a separator");
}

#[test]
fn a_first_row_of_numbers_is_not_taken_for_a_header() {
    assert_refused(open::<(String, u8)>("a.csv", "a,1\nb,2\n"), "line 1 looks like a row");
    assert_eq!(rows::<Vec<u8>>("a.csv", "Title,,\n\n,x,y\n0,1,2\n1,3,4\n"), [[0, 1, 2], [1, 3, 4]]);
}
