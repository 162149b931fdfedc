//! The manual's Rust that is too short to be a doctest must stand in code that compiles.

#![cfg(feature = "flex")]

#[allow(unused, clippy::unwrap_used, reason = "fragments are compiled and never run")]
#[rustfmt::skip]
mod fragments;

use std::fs;

const COMPILED: [&str; 2] = [include_str!("fragments.rs"), include_str!("../../src/bin/port.rs")];

#[test]
fn each_block_that_rustdoc_ignores_is_compiled() {
    let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let compiled = words(&COMPILED.concat());
    let mut blocks = 0;
    for page in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap() {
        let page = page.unwrap().path();
        for rest in fs::read_to_string(&page).unwrap().split("```rust,ignore\n").skip(1) {
            let (block, _) = rest.split_once("```").unwrap();
            assert!(compiled.contains(&words(block)), "fragments.rs lacks, of {page:?}:\n{block}");
            blocks += 1;
        }
    }
    assert!(blocks > 0);
}
