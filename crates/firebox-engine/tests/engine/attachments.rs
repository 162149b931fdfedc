use firebox_core::{Error, Host, Result, ensure};
use firebox_engine::{Attachment, Limit, Metrics, Outcome, Stage, Start};
use firebox_events::{EPOCH_COMPLETED, ITERATION_COMPLETED, Trigger};

use crate::support::{BAD, DiaryCx, Shorthand, diary, message};

/// Notes its name on `EPOCH_COMPLETED`.
struct Named {
    name: &'static str,
    stage: Stage,
    calls: u32,
}

fn named(name: &'static str, stage: Stage) -> Named {
    Named { name, stage, calls: 0 }
}

impl Attachment<Host, Vec<String>, u32, u32> for Named {
    fn name(&self) -> String {
        self.name.into()
    }

    fn trigger(&self) -> Trigger {
        EPOCH_COMPLETED.into()
    }

    fn stage(&self) -> Stage {
        self.stage
    }

    fn handle(&mut self, cx: &mut DiaryCx<'_>) -> Result<()> {
        self.calls += 1;
        cx.user.push(self.name.into());
        Ok(())
    }

    fn settle(&mut self, metrics: &mut Metrics) -> Result<()> {
        metrics.set(self.name, f64::from(self.calls));
        Ok(())
    }
}

/// Notes each `start` and `finish`. It fails in the one that its name says.
struct Life(&'static str);

impl Attachment<Host, Vec<String>, u32, u32> for Life {
    fn name(&self) -> String {
        self.0.into()
    }

    fn trigger(&self) -> Trigger {
        Trigger::never()
    }

    fn handle(&mut self, _: &mut DiaryCx<'_>) -> Result<()> {
        Err(Error::new("nothing matches `never`"))
    }

    fn start(&mut self, cx: &mut DiaryCx<'_>, start: Start) -> Result<()> {
        ensure!(self.0 != "bad start", "as planned");
        if self.0 == "switch" {
            cx.set_data([7, 8]);
        }
        cx.user.push(format!("{start:?}"));
        Ok(())
    }

    fn finish(&mut self, cx: &mut DiaryCx<'_>, outcome: Result<Outcome, &Error>) -> Result<()> {
        ensure!(self.0 != "bad finish", "as planned");
        cx.user.push(outcome.map_or("Failed".into(), |outcome| format!("{outcome:?}")));
        Ok(())
    }
}

#[test]
fn handlers_run_by_stage_and_then_as_attached() {
    let mut engine = diary();
    engine.attach(named("report", Stage::Report)).unwrap();
    engine.note(EPOCH_COMPLETED, "plain");
    engine.attach(named("decide", Stage::Decide)).unwrap();
    engine.attach(named("loss", Stage::Measure)).unwrap();
    engine.attach(named("accuracy", Stage::Measure)).unwrap();
    engine.run([1], Limit::epochs(1)).unwrap();
    assert_eq!(engine.notes(), "1 loss accuracy plain decide report");
}

#[test]
fn a_handle_reads_an_attachment_back_and_detaches_it() {
    let mut engine = diary();
    let handle = engine.attach(named("a", Stage::Handle)).unwrap();
    engine.run([1], Limit::epochs(2)).unwrap();
    assert_eq!(engine.attachment(handle).unwrap().calls, 2);
    assert!(diary().attachment(handle).is_none(), "it belongs to one engine");

    assert_eq!(engine.detach(handle).unwrap().calls, 2);
    assert!(engine.attachment(handle).is_none() && engine.detach(handle).is_none());
    engine.run([5], Limit::epochs(3)).unwrap();
    assert_eq!(engine.notes(), "1 a 1 a 5");
}

#[test]
fn a_name_can_be_attached_only_once_at_a_time() {
    let mut engine = diary();
    let first = engine.attach(named("a", Stage::Measure)).unwrap();
    let refused = message(engine.attach(named("a", Stage::Report)));
    assert_eq!(refused, "this engine already has an attachment named `a`");
    assert!(engine.remove_handler(first));
    engine.attach(named("a", Stage::Report)).unwrap();
}

#[test]
fn values_that_are_put_off_arrive_on_request_and_at_the_end() {
    let mut engine = diary().with(named("calls", Stage::Measure)).unwrap();
    engine.at(EPOCH_COMPLETED.once(2), |cx| {
        assert_eq!(cx.state().metrics().scalar("calls"), None);
        assert_eq!(cx.metric("calls").unwrap(), Some(2.0));
    });
    engine.run([1], Limit::epochs(3)).unwrap();
    assert_eq!(engine.state().metrics().scalar("calls"), Some(3.0));
}

#[test]
fn each_run_starts_and_finishes_an_attachment() {
    let mut engine = diary().with(Life("life")).unwrap();
    engine.at(ITERATION_COMPLETED.once(1), |cx| cx.interrupt());
    engine.run([1, 2], Limit::epochs(1)).unwrap();
    engine.run_again(Limit::default()).unwrap();
    engine.run([BAD], Limit::epochs(1)).unwrap_err();
    assert_eq!(engine.notes(), "Fresh 1 Interrupted Continued 2 Finished Fresh Failed");
}

#[test]
fn an_attachment_that_fails_keeps_no_other_from_finishing() {
    let mut engine = diary().with(Life("life")).unwrap().with(Life("bad start")).unwrap();
    assert_eq!(message(engine.run([1], Limit::epochs(1))), "`bad start` cannot start: as planned");
    assert_eq!(engine.notes(), "Fresh Failed");

    let mut engine = diary().with(Life("bad finish")).unwrap().with(Life("life")).unwrap();
    let failure = message(engine.run([1], Limit::epochs(1)));
    assert_eq!(failure, "`bad finish` cannot finish: as planned");
    assert_eq!(engine.notes(), "Fresh Fresh 1 Failed");
    assert!(message(engine.run([BAD], Limit::epochs(1))).ends_with("a bad batch"));
}

#[test]
fn data_that_is_set_on_starting_holds_from_the_first_batch() {
    let mut engine = diary().with(Life("switch")).unwrap();
    engine.run([1, 2], Limit::epochs(1)).unwrap();
    assert_eq!(engine.notes(), "Fresh 7 8 Finished");
}
