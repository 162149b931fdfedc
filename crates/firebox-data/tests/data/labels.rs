use firebox_data::Labels;

#[test]
fn labels_are_sorted_and_spelling_a_number_otherwise_changes_nothing() {
    let labels = Labels::of(["spam", "10", "2.0", "-1", " 2", "1.5", "ham", "10,0"]).unwrap();
    assert_eq!(labels.names(), ["-1", "1.5", "2", "10", "ham", "spam"]);
    assert_eq!(labels.index("10.00").unwrap(), 3);
    assert_eq!(["1E+01", "2.000e+00"].map(|label| labels.index(label).unwrap()), [3, 2]);
    assert!(["1e1", "2,000"].iter().all(|label| labels.index(label).is_err()));
    assert_eq!(labels.most_likely(&[0.0, 0.4, 0.4, 0.2, 0.0, 0.0]), Some("1.5"));
    assert_eq!(labels.most_likely(&[1.0]), None);
    assert_eq!(labels.most_likely(&[f64::NAN; 6]), None);
}

#[test]
fn an_unknown_empty_or_lone_label_is_an_error() {
    let unknown = Labels::of(["ham", "spam"]).unwrap().index("Spam").unwrap_err().to_string();
    assert!(
        unknown.ends_with("is none of the 2 that are known; did you mean `spam` or `ham`?"),
        "{unknown}"
    );
    assert_eq!(Labels::of(["a", " ", "b"]).unwrap_err().to_string(), "row 2 has no label");
    assert!(Labels::of(["a", "a"]).unwrap_err().to_string().contains("two labels or more"));
}
