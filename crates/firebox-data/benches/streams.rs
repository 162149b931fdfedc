//! One measurement of a stream, for `cargo xtask bench`. It prints seconds or bytes as its last line.
//!
//! | Arguments, after a folder of corpora and one for the cache | Gives |
//! |---|---|
//! | `time TOKENS [TOKENIZER]` | the time to read so many tokens |
//! | `memory TOKENS` | the peak memory of that |
//! | `resume TOKENS` | the time to the first batch of a new process that resumes after them |

use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use firebox_core::{Context, Error, Record, Result, bail, ensure};
use firebox_data::{Corpus, DataStream, Document, Packed, StreamLoader, Tokenizer};
use firebox_engine::{Position, Source};

const LENGTH: usize = 1024;
const BATCH: usize = 32;
const WORKERS: usize = 2;

type Loader = StreamLoader<Packed, Vec<Packed>>;

fn main() -> Result<()> {
    let words = Vec::from_iter(env::args().skip(1));
    let [data, cache, task, tokens, tokenizer @ ..] = &words[..] else {
        // As under `cargo bench` or `cargo test --benches`.
        return Ok(());
    };
    let batches = tokens.parse::<usize>().context(|| "no number of tokens")? / (LENGTH * BATCH);
    let tokenizer = tokenizer.first().map_or(Ok(Tokenizer::bytes()), Tokenizer::open)?;
    let state = Path::new(cache).join("state");

    let started = Instant::now();
    let mut loader = loader(data, cache, &tokenizer)?;
    let figure = match task.as_str() {
        "time" => read(&mut loader, 0, batches).map(|()| started.elapsed().as_secs_f64())?,
        "memory" => read(&mut loader, 0, batches).and_then(|()| peak_memory())?,
        "resume" => {
            for task in ["stop", "go on"] {
                let status =
                    Command::new(env::current_exe()?).args([data, cache, task, tokens]).status()?;
                ensure!(status.success(), "`{task}` ended with {status}");
            }
            return Ok(());
        }
        "stop" => {
            read(&mut loader, 0, batches)?;
            fs::write(state, state_of(&mut loader)?.save()?.to_bytes()?)?;
            // As a kill does, this leaves the cache as it is.
            std::process::exit(0);
        }
        "go on" => {
            state_of(&mut loader)?.load(&Record::from_bytes(&fs::read(state)?)?)?;
            read(&mut loader, batches, 1).map(|()| started.elapsed().as_secs_f64())?
        }
        other => bail!("there is no task `{other}`"),
    };
    println!("{figure:e}");
    Ok(())
}

/// Each entry of `data` is a corpus, whose name is its weight.
fn loader(data: &str, cache: &str, tokenizer: &Tokenizer) -> Result<Loader> {
    let mut weights =
        fs::read_dir(data)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
    weights.sort();
    let tokenizer = tokenizer.clone().with_end(tokenizer.vocabulary() as u32);
    let streams = weights.iter().map(|weight| {
        let corpus = Corpus::<Document>::open(Path::new(data).join(weight))?;
        let documents = corpus.cache(cache, 16 << 30).shuffle().stream();
        let weight = weight.to_string_lossy().parse().context(|| "no weight")?;
        Ok((documents.tokenize(tokenizer.clone()).pack(LENGTH), weight))
    });
    Ok(DataStream::mix(streams.collect::<Result<Vec<_>>>()?)?.batch(BATCH).workers(WORKERS))
}

fn state_of(loader: &mut Loader) -> Result<&mut dyn firebox_core::Persist> {
    loader.state().ok_or_else(|| Error::new("the stream has no state"))
}

fn read(loader: &mut Loader, first: usize, batches: usize) -> Result<()> {
    let mut position = Position::default();
    (position.offset, position.taken) = (first as u64, first as u64);
    loader.open(&position)?;
    for _ in 0..batches {
        let tokens: usize = loader.next()?.iter().flatten().map(|packed| packed.tokens.len()).sum();
        ensure!(tokens == LENGTH * BATCH, "a batch has {tokens} tokens");
    }
    Ok(())
}

fn peak_memory() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kilobytes = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
    Ok(1024.0 * kilobytes.unwrap_or_default().parse::<f64>().context(|| "no VmHWM")?)
}
