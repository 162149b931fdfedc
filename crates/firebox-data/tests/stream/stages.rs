//! Mixing, tokenizing, packing and batching.

use firebox_data::{DataStream, Packed, Tokenizer};
use firebox_engine::Source;

use crate::support::{assert_fails, at, corpus, folder_with, shards, take, texts, try_all};

#[test]
fn shares_follow_their_weights_in_every_batch_whatever_the_sizes() {
    let folders = [shards(1, 3), shards(2, 200), shards(1, 40)];
    let mix = |weights: [f64; 3]| {
        let streams =
            (0..).zip(&folders).map(|(index, at)| corpus(at).stream().map(move |_| index));
        let loader = DataStream::<usize>::mix(streams.zip(weights)).unwrap().batch(50);
        Vec::from_iter(loader.batches().unwrap().take(20).map(Result::unwrap))
    };
    let batches = mix([0.7, 0.29, 0.01]);
    let count = |items: &[usize], index| items.iter().filter(|&&item| item == index).count();
    assert_eq!([0, 1, 2].map(|index| count(&batches.concat(), index)), [700, 290, 10]);
    assert!(batches.iter().all(|batch| (34..=36).contains(&count(batch, 0))));
    assert_eq!(mix([70.0, 29.0, 1.0]), batches);
}

#[test]
fn a_corpus_that_is_mixed_with_itself_has_two_orders() {
    let folder = shards(1, 50);
    let stream = corpus(&folder).shuffle().stream();
    let loader = DataStream::mix([(stream.clone(), 1.0), (stream, 1.0)]).unwrap().batch(100);
    let batch = loader.batches().unwrap().next().unwrap().unwrap();
    assert!(batch.chunks(2).filter(|pair| pair[0] == pair[1]).count() < 5);
}

#[test]
fn packing_keeps_every_token_and_knows_the_borders() {
    let folder = folder_with(&[("a.txt", "ab\n-\ncdefghij\nkl\nm")]);
    let documents = corpus(&folder).stream().map(|document| document.text.replace('-', ""));
    let packed = try_all(documents.tokenize(Tokenizer::bytes()).pack(4).batch(3)).unwrap();
    let parts = |packed: &Packed| {
        let letter = |&token: &u32| char::from(token as u8);
        Vec::from_iter(
            packed
                .documents()
                .map(|part| packed.tokens[part].iter().map(letter).collect::<String>()),
        )
    };
    let found =
        Vec::from_iter(packed.iter().map(|packed| (parts(packed).join("|"), &packed.starts[..])));
    let expected: [(_, &[usize]); 4] =
        [("ab|cd", &[0, 2]), ("efgh", &[]), ("ij|kl", &[2]), ("m", &[0])];
    assert_eq!(found, expected.map(|(parts, starts)| (parts.to_owned(), starts)));
}

#[test]
fn a_rank_with_no_share_gets_a_filler_only_in_training() {
    let folder = folder_with(&[("a.txt", "a\nb\nc\nd\ne")]);
    let shares = |rank, in_lockstep| {
        let mut loader = texts(corpus(&folder), 4).collate(|texts| Ok(texts.concat()));
        loader
            .open(&at(|at| (at.rank, at.world_size, at.in_lockstep) = (rank, 3, in_lockstep)))
            .unwrap();
        let next = || Some(format!("{}{}", loader.next().unwrap()?, loader.batch_size().unwrap()));
        Vec::from_iter(std::iter::from_fn(next)).join(" ")
    };
    assert_eq!([0, 1, 2].map(|rank| shares(rank, true)), ["ab2 e1", "c1 e0", "d1 e0"]);
    assert_eq!([0, 1, 2].map(|rank| shares(rank, false)), ["ab2 e1", "c1", "d1"]);
}

#[test]
fn without_its_state_a_stream_reads_up_to_its_position() {
    let folder = folder_with(&[("a.txt", "a\nb\nc\nd\ne")]);
    let mut loader = texts(corpus(&folder), 2);
    loader.open(&at(|at| at.offset = 2)).unwrap();
    assert_eq!(take(&mut loader, 9), [["e"]]);
    assert_fails(loader.open(&at(|at| at.offset = 4)), &["cannot seek to batch 4 in a pass of 3"]);
}

#[cfg(feature = "tokenizers")]
mod with_a_tokenizer {
    use std::fs;

    use super::*;
    use crate::support::{fixture, write};

    #[test]
    fn documents_are_neither_cut_nor_padded() {
        let tokenizer = Tokenizer::open(fixture("tokenizer.json")).unwrap();
        assert_eq!((tokenizer.vocabulary(), tokenizer.token("<end>")), (6, Some(5)));
        let folder = folder_with(&[("a.txt", "ab\nab ba c ab ab ab")]);
        let loader = corpus(&folder).stream().tokenize(tokenizer.with_end(5)).batch(2).workers(2);
        assert_eq!(try_all(loader).unwrap(), [vec![4, 5], vec![4, 2, 1, 3, 4, 4, 4, 5]]);
    }

    #[test]
    fn it_is_known_by_its_content_and_must_not_draw() {
        let (folder, json) = (shards(1, 1), fs::read_to_string(fixture("tokenizer.json")).unwrap());
        let identity = |json: &str| {
            let path = folder.path().join(".tokenizer.json");
            write(&path, json);
            Ok(corpus(&folder).stream().tokenize(Tokenizer::open(path)?).batch(1).identity())
        };
        let original = identity(&json).unwrap();
        assert_eq!(identity(&format!("\u{feff}{}", json.replace('\n', "\r\n"))).unwrap(), original);
        assert_ne!(identity(&json.replace(r#""c""#, r#""d""#)).unwrap(), original);
        assert_fails(
            identity(&json.replace(r#""dropout": null"#, r#""dropout": 0.1"#)),
            &["dropout"],
        );
        assert_fails(identity("{}"), &["cannot read the tokenizer", ".tokenizer.json"]);
    }
}
