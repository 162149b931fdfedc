//! The manual's code that is no doctest must stand, word for word, in code that is checked.

#[cfg(feature = "flex")]
#[allow(unused, clippy::unwrap_used, reason = "fragments are compiled and never run")]
#[rustfmt::skip]
mod fragments;

use std::fs;

const RUST: &str = "```rust,ignore\n";

#[track_caller]
fn assert_blocks_are_in(source: &str, pages: &str, fence: &str) {
    let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let blocks = pages.split(fence).skip(1).filter_map(|rest| rest.split("```").next());
    let (source, blocks) = (words(source), Vec::from_iter(blocks));
    assert!(!blocks.is_empty(), "there is no {fence}");
    for block in blocks {
        assert!(source.contains(&words(block)), "this is out of date:\n{block}");
    }
}

#[test]
fn the_porting_page_shows_the_code_that_runs() {
    for (fence, source) in [
        ("```python\n", include_str!("../../../xtask/python/pytorch/reference.py")),
        ("```toml\n", include_str!("../../../xtask/python/pytorch/port.toml")),
        (RUST, include_str!("../../src/bin/port.rs")),
    ] {
        assert_blocks_are_in(source, include_str!("../../../docs/porting.md"), fence);
    }
}

#[test]
fn the_other_pages_show_fragments_that_compile() {
    let docs = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap();
    let others = docs.map(|page| page.unwrap().path()).filter(|page| !page.ends_with("porting.md"));
    let pages = String::from_iter(others.map(|page| fs::read_to_string(page).unwrap()));
    let source = concat!(
        include_str!("fragments.rs"),
        include_str!("../../../crates/firebox/examples/finetune/main.rs"),
        include_str!("../../../crates/firebox/examples/finetune/names.rs"),
    );
    assert_blocks_are_in(source, &pages, RUST);
}
