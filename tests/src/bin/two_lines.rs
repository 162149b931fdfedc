//! Trains two learners on a stream of numbers, with no tensor library: `two_lines FOLDER`.
//! `FOLDER/points.txt` has a number on each line.

use std::path::PathBuf;
use std::process::ExitCode;

use firebox::data::{Corpus, Document};
use firebox::prelude::*;
use firebox::{Host, Result, fit};
use firebox_core::testing::LineModel;

struct Lines {
    rising: Learner<LineModel>,
    falling: Learner<LineModel>,
}

persist_fields!(Lines { rising, falling });

fn main() -> ExitCode {
    fit::exit_code(train(std::env::args_os().nth(1).unwrap_or_default().into()))
}

fn train(folder: PathBuf) -> Result<()> {
    let learner = || Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.001);
    let lines = Lines { rising: learner(), falling: learner() };
    let mut engine = Engine::new(Host::new(), lines, |cx, batch: &Vec<f64>| {
        for (learner, slope) in [(&mut cx.user.rising, 1.0), (&mut cx.user.falling, -1.0)] {
            let points = Vec::from_iter(batch.iter().map(|&x| (x, slope * x)));
            learner.optimize(learner.module().loss(&points))?;
        }
        Ok(())
    });
    engine.attach(Optimize::new("rising", |lines: &mut Lines| &mut lines.rising))?;
    engine.attach(Optimize::new("falling", |lines: &mut Lines| &mut lines.falling))?;
    engine.attach(Checkpoint::in_dir(folder.join("checkpoints")).every(2))?;
    engine.attach(Journal::new())?;
    let points = Corpus::<Document>::open(folder.join("points.txt"))?.stream();
    let batches = points.try_map(|line| Ok(line.text.parse::<f64>()?)).batch(2);
    engine.run(batches, Limit::epochs(1)).map(drop)
}
