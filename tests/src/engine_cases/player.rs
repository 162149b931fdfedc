//! Plays the steps of one case on an engine, and compares what it shows.

use std::fmt::{self, Debug};

use anyhow::{Context, Result, anyhow, bail, ensure};
use firebox::events::{ERROR, GET_BATCH_COMPLETED, HandlerId, ITERATION_STARTED};
use firebox::{BoxError, Counters, Cx, Engine, Host, Limit, Outcome, Refusal};

use super::format::{Action, Batch, Batches, CUSTOM, Case, EVENTS, Loaded, Run, State, Step};
use crate::warnings;

/// How many tokens before the first difference a failure shows.
const TOKENS_OF_CONTEXT: usize = 8;

pub(super) fn play(case: &Case) -> Result<()> {
    let checks = |step: &Step| !matches!(step, Step::Reset | Step::Detach { .. });
    ensure!(case.steps.iter().any(checks), "it expects nothing");
    let mut player = Player::new(case)?;
    for (step, number) in case.steps.iter().zip(1..) {
        player.take(step).with_context(|| format!("step {number}"))?;
    }
    Ok(())
}

struct Player<'c> {
    case: &'c Case,
    engine: Engine<'c, Host, Trace, Batch, u64>,
    handlers: Vec<HandlerId>,
}

impl<'c> Player<'c> {
    fn new(case: &'c Case) -> Result<Self> {
        let mut engine = Engine::new(Host::new(), Trace::default(), |cx, batch: &Batch| {
            cx.user.push(with_batch("P".into(), Some(batch)))?;
            if case.fail_at == Some(cx.iteration()) {
                return Err(Planned("process_error").into());
            }
            Ok(cx.iteration())
        });
        let hears_errors = case.handlers.iter().any(|handler| handler.hears_errors());
        for (event, code) in EVENTS.into_iter().filter(|&(event, _)| event != ERROR || hears_errors)
        {
            engine.on(event, move |cx| {
                let shows_batch = event == GET_BATCH_COMPLETED || event == ITERATION_STARTED;
                let token = format!("{code}:{}:{}", cx.epoch(), cx.iteration());
                cx.user.push(with_batch(token, cx.batch().filter(|_| shows_batch)))?;
                if event == ERROR {
                    cx.recover();
                }
                Ok(())
            })?;
        }
        let handlers = case.handlers.iter().enumerate().map(|(index, handler)| {
            Ok(engine.on(handler.trigger()?, move |cx| {
                cx.user.push(format!("h{index}"))?;
                handler.actions.iter().try_for_each(|&action| act(cx, action, handler.data))
            })?)
        });
        let handlers = handlers.collect::<Result<_>>()?;
        Ok(Self { case, engine, handlers })
    }

    fn take(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Run { limits, data, expect } => {
                return self.run(data.unwrap_or(self.case.data), limits.limit()?, expect);
            }
            Step::Load { state, expect } => return self.load(state.counters()?, expect),
            Step::Reload { expect } => return self.load(self.engine.counters(), expect),
            Step::Reset => self.engine.reset(),
            Step::Detach { handler } => {
                let id = self.handlers.get(*handler);
                self.engine.remove_handler(*id.ok_or(anyhow!("there is no handler {handler}"))?);
            }
        }
        Ok(())
    }

    fn load(&mut self, counters: Counters, expected: &Loaded) -> Result<()> {
        *self = Self::new(self.case)?;
        self.engine.load_counters(counters)?;
        same("state", expected.state, State::of(self.engine.state()))
    }

    fn run(&mut self, batches: Batches, limit: Limit, expected: &Run) -> Result<()> {
        let tokens = Vec::from_iter(expected.trace.split_whitespace());
        *self.engine.user_mut() = Trace { tokens: Vec::new(), expected_len: tokens.len() };
        let (result, warnings) = warnings::during(|| self.engine.run(batches.data(), limit));
        let outcome = self.outcome(result);
        same_trace(&tokens, &self.engine.user().tokens)
            .map_err(|difference| anyhow!("{difference} (the outcome is `{outcome}`)"))?;
        same("outcome", &expected.outcome, &outcome)?;
        same("state", expected.state, State::of(self.engine.state()))?;
        if let Some(output) = expected.output {
            same("output", output, self.engine.output().copied())?;
        }
        let warnings = warnings.iter().filter(|warning| warning.contains("ran out")).count();
        same("number of warnings", expected.warnings, warnings)
    }

    fn outcome(&self, result: firebox::Result<Outcome>) -> String {
        let name = match &result {
            Ok(Outcome::Interrupted) => "interrupted",
            Ok(_) if self.engine.should_terminate() => "terminated",
            Ok(_) => "finished",
            Err(error) => match (error.find(), error.find()) {
                (Some(Planned(name)), _) => name,
                (_, Some(Refusal::EmptyData)) => "empty_data",
                (_, Some(Refusal::MissingEpochLength)) => "missing_epoch_length",
                (_, Some(Refusal::LimitKindChanged)) => "limit_kind_changed",
                (_, Some(Refusal::LimitBehindState { .. })) => "limit_behind_state",
                (_, Some(Refusal::EpochLengthMismatch { .. })) => "epoch_length_mismatch",
                _ => return error.to_string(),
            },
        };
        name.into()
    }
}

fn act(
    cx: &mut Cx<'_, Host, Trace, Batch, u64>,
    action: Action,
    batches: Option<Batches>,
) -> Result<(), BoxError> {
    let data = || batches.map(Batches::data).ok_or("the handler has no `data`");
    match action {
        Action::Terminate => cx.terminate(),
        Action::TerminateSkip => cx.terminate_skipping_completed(),
        Action::TerminateEpoch => cx.terminate_epoch(),
        Action::TerminateEpochSkip => cx.terminate_epoch_skipping_completed(),
        Action::Interrupt => cx.interrupt(),
        Action::SetData => cx.set_data(data()?),
        Action::ReplaceSource => cx.set_data_for_next_pass(data()?),
        Action::AlterBatch => {
            if let Some(Some(batch)) = cx.batch() {
                cx.set_batch(Some(batch + 1000));
            }
        }
        Action::Remove => cx.remove_this_handler(),
        Action::Fire => cx.fire(CUSTOM)?,
        Action::Fail => return Err(Planned("handler_error").into()),
    }
    Ok(())
}

#[derive(Default)]
struct Trace {
    tokens: Vec<String>,
    expected_len: usize,
}

impl Trace {
    /// Fails once the trace is too long to match, so that no run is endless.
    fn push(&mut self, token: String) -> Result<(), BoxError> {
        if self.tokens.len() > self.expected_len {
            return Err("stopped, as the trace is longer than expected".into());
        }
        self.tokens.push(token);
        Ok(())
    }
}

fn with_batch(token: String, batch: Option<&Batch>) -> String {
    match batch {
        Some(Some(batch)) => format!("{token}={batch}"),
        _ => token,
    }
}

/// An error that the case asks for, with the name of its outcome.
#[derive(Debug)]
struct Planned(&'static str);

impl fmt::Display for Planned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Planned {}

fn same<V: PartialEq + Debug>(what: &str, expected: V, actual: V) -> Result<()> {
    ensure!(expected == actual, "the {what} should be {expected:?}, but is {actual:?}");
    Ok(())
}

fn same_trace(expected: &[&str], actual: &[String]) -> Result<()> {
    let at =
        expected.iter().zip(actual).take_while(|(expected, actual)| expected == actual).count();
    let shown = |token: Option<&str>| token.map_or("the end".into(), |token| format!("`{token}`"));
    match (expected.get(at).copied(), actual.get(at).map(String::as_str)) {
        (None, None) => Ok(()),
        (wanted, found) => bail!(
            "token {} of the trace should be {}, but is {}, after `{}`",
            at + 1,
            shown(wanted),
            shown(found),
            expected[at.saturating_sub(TOKENS_OF_CONTEXT)..at].join(" ")
        ),
    }
}
