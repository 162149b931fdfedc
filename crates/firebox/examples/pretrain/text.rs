//! From the options to sequences of tokens.

use std::fs;
use std::path::Path;

use firebox::data::{Corpus, DataStream, Packed, Tokenizer};
use firebox::{Context, Result, bail};

use crate::gpt::CONTEXT;
use crate::options::Options;

/// Each token of the context has the next as its target.
const LENGTH: usize = CONTEXT + 1;
/// About how many sequences a validation has.
const HELD_OUT: f64 = 64.0;

pub(crate) struct Text {
    pub(crate) train: DataStream<Packed>,
    pub(crate) held_out: Vec<Packed>,
    pub(crate) vocabulary: usize,
}

impl Text {
    pub(crate) fn open(options: &Options) -> Result<Self> {
        let tokenizer = match &options.tokenizer {
            None => Tokenizer::bytes(),
            #[cfg(feature = "tokenizers")]
            Some(path) => Tokenizer::open(path)?,
            #[cfg(not(feature = "tokenizers"))]
            Some(_) => bail!("--tokenizer needs the feature `tokenizers`"),
        };
        // The file does not say which token ends a document, so a new one does.
        let tokenizer = tokenizer.clone().with_end(tokenizer.vocabulary() as u32);
        let corpora = corpora(options)?;
        let all_weights: f64 = corpora.iter().map(|(_, weight)| weight).sum();

        let mut fraction = options.held_out;
        loop {
            let (mut streams, mut sides) = (Vec::new(), Vec::new());
            for (corpus, weight) in &corpora {
                let (train, held_out) = corpus.clone().split(fraction, 0)?;
                // Packed before they are mixed, so that the weights are shares of tokens.
                let documents = train.shuffle().stream().tokenize(tokenizer.clone());
                streams.push((documents.pack(LENGTH), *weight));
                sides.push((held_out, (HELD_OUT * weight / all_weights).ceil() as usize));
            }
            let train = DataStream::mix(streams)?;
            let mut held_out = Vec::new();
            for (corpus, count) in sides {
                held_out.extend(sample(corpus, &tokenizer, count)?);
            }
            if !held_out.is_empty() {
                return Ok(Self { train, held_out, vocabulary: tokenizer.vocabulary() });
            }
            fraction *= 2.0;
            if fraction >= 1.0 {
                bail!("the data has too few documents to hold any out for validation");
            }
        }
    }
}

fn corpora(options: &Options) -> Result<Vec<(Corpus, f64)>> {
    if options.data.is_empty() {
        return Ok(vec![(manual().context(|| "cannot read the manual; pass --data")?, 1.0)]);
    }
    let open = |path| {
        let corpus = Corpus::open(path);
        if options.skip_bad_records { corpus.map(Corpus::skip_bad_records) } else { corpus }
    };
    options.data.iter().map(|(path, weight)| Ok((open(path)?, *weight))).collect()
}

/// The pages of firebox's own manual, whose lines are the documents.
fn manual() -> Result<Corpus> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs"))?;
    let mut pages = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    Ok(Corpus::from_files(pages)?.named("manual"))
}

/// Up to `count` sequences, from the beginnings of many documents rather than the whole of a few.
fn sample(corpus: Corpus, tokenizer: &Tokenizer, count: usize) -> Result<Vec<Packed>> {
    let documents = corpus.shuffle_within(1 << 20, 16).stream().tokenize(tokenizer.clone());
    let beginnings = documents.map(|tokens| Vec::from_iter(tokens.into_iter().take(2 * LENGTH)));
    // A lone token has no target.
    let sequences = beginnings.pack(LENGTH).filter(|sequence| sequence.tokens.len() > 1);
    sequences.batch(count.max(1)).batches()?.next().unwrap_or(Ok(Vec::new()))
}
