//! A resume on shards that are not what they were.

use std::fs;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;
use std::time::SystemTime;

use firebox_core::Result;

use crate::support::{
    Texts, assert_fails, at, corpus, folder_with, json_lines, rest, resume, saved_after, shards,
    take, texts, try_all, write,
};

/// Resumes after `batches` of 10 batches, once `change` has been done to the 4 shards. They are read
/// one at a time, in small windows.
fn resume_after(batches: usize, change: impl FnOnce(&Path)) -> Result<()> {
    let folder = shards(4, 25);
    let loader = || texts(corpus(&folder).shuffle_within(300, 1), 10);
    let expected = loader().batches()?.collect::<Result<Vec<_>>>()?;
    let saved = saved_after(loader(), batches);
    change(folder.path());
    assert_eq!(rest(loader(), &saved, batches as u64)?, expected[batches..]);
    Ok(())
}

#[test]
fn a_missing_or_an_added_shard_is_named() {
    let remove = |folder: &Path| fs::remove_file(folder.join("part-02.jsonl")).unwrap();
    assert_fails(resume_after(3, remove), &["missing: part-02.jsonl"]);
    let add = |folder: &Path| write(folder.join("more/new.txt"), "new");
    assert_fails(resume_after(3, add), &["added: ", "new.txt"]);
}

#[test]
fn a_changed_shard_is_named_whether_it_has_been_read_or_not() {
    for (batches, shard) in [1, 9].into_iter().flat_map(|batches| (0..4).map(move |s| (batches, s)))
    {
        let name = format!("part-0{shard}.jsonl");
        let changes: [fn(String) -> String; 3] = [
            |old| old.replacen("0 ", "1 ", 1),
            |old| old + &json_lines(0..1),
            |old| old.rsplit_once("{").unwrap().0.into(),
        ];
        for change in changes {
            let rewrite = |folder: &Path| {
                write(folder.join(&name), change(fs::read_to_string(folder.join(&name)).unwrap()));
            };
            assert_fails(resume_after(batches, rewrite), &["changed", &name]);
        }
    }
}

#[test]
fn shards_that_were_read_to_their_ends_may_be_moved_respelt_and_compressed() {
    let (old, new) = (shards(3, 40), folder_with(&[]));
    for shard in 0..3 {
        let lines = json_lines(shard * 40..(shard + 1) * 40).replace("}\n", ", \"id\": 0}\r\n\n");
        write(new.path().join(format!("part-0{shard}.json.gz")), lines);
    }
    let loader = |folder| -> Texts {
        corpus(folder).shuffle_within(700, 2).stream().repeat().map(|doc| doc.text).batch(10)
    };
    let expected = Vec::from_iter(loader(&old).batches().unwrap().take(30).map(Result::unwrap));
    let (saved, mut resumed) = (saved_after(loader(&old), 17), loader(&new));
    let position = at(|at| (at.offset, at.taken) = (17, 17));
    resume(&mut resumed, &saved, position).unwrap();
    assert_eq!(take(&mut resumed, 13), expected[17..]);
}

#[test]
fn a_change_between_the_samples_of_a_large_shard_is_found_in_what_was_read() {
    // With so many shards, only the first and the last 8 KiB of each are sampled.
    let folder = folder_with(&[("0.jsonl", &json_lines(0..2000))]);
    (1..2048).for_each(|shard| write(folder.path().join(format!("{shard}.jsonl")), ""));
    let loader = || texts(corpus(&folder), 1000);
    let saved = saved_after(loader(), 1);
    let mut file = fs::File::options().write(true).open(folder.path().join("0.jsonl")).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(rest(loader(), &saved, 1).unwrap().len(), 1);

    file.seek(SeekFrom::Start((json_lines(0..900).len() + r#"{"text":""#.len()) as u64)).unwrap();
    file.write_all(b"8").unwrap();
    assert_fails(rest(loader(), &saved, 1), &["(changed: ", "0.jsonl"]);
}

#[test]
fn a_shard_that_changes_during_a_run_is_named() {
    let folder = shards(2, 5);
    let loader = texts(corpus(&folder), 2);
    write(folder.path().join("part-01.jsonl"), json_lines(0..9));
    assert_fails(try_all(loader), &["part-01.jsonl", "has changed"]);
}
