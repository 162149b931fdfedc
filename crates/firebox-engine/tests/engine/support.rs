use firebox_core::{BoxError, Host};
use firebox_engine::{Cx, Engine};
use firebox_events::{HandlerId, Trigger};

/// An engine whose state is a list of what happened.
pub(crate) type Diary = Engine<'static, Host, Vec<String>, u32, u32>;
pub(crate) type DiaryCx<'a> = Cx<'a, Host, Vec<String>, u32, u32>;

/// The step fails on this batch.
pub(crate) const BAD: u32 = 666;

/// Its step notes the batch, and returns it.
pub(crate) fn diary() -> Diary {
    Engine::new(Host::new(), Vec::new(), |cx, &batch: &u32| {
        if batch == BAD {
            return Err("a bad batch".into());
        }
        cx.user.push(batch.to_string());
        Ok(batch)
    })
}

pub(crate) trait Shorthand {
    /// Attaches a handler that cannot fail.
    fn at(
        &mut self,
        trigger: impl Into<Trigger>,
        act: impl FnMut(&mut DiaryCx<'_>) + 'static,
    ) -> HandlerId;

    /// Attaches a handler that fails with `message`.
    fn fail(&mut self, trigger: impl Into<Trigger>, message: &'static str) -> HandlerId;

    /// Attaches a handler that notes `word`.
    fn note(&mut self, trigger: impl Into<Trigger>, word: &'static str) -> HandlerId {
        self.at(trigger, move |cx| cx.user.push(word.into()))
    }

    /// Takes what has been noted.
    fn notes(&mut self) -> String;

    /// The epoch and the iteration.
    fn point(&self) -> (u64, u64);
}

impl Shorthand for Diary {
    fn at(
        &mut self,
        trigger: impl Into<Trigger>,
        mut act: impl FnMut(&mut DiaryCx<'_>) + 'static,
    ) -> HandlerId {
        let handler = self.on(trigger, move |cx| {
            act(cx);
            Ok(())
        });
        handler.unwrap()
    }

    fn fail(&mut self, trigger: impl Into<Trigger>, message: &'static str) -> HandlerId {
        self.on(trigger, move |_| Err(BoxError::from(message))).unwrap()
    }

    fn notes(&mut self) -> String {
        std::mem::take(self.user_mut()).join(" ")
    }

    fn point(&self) -> (u64, u64) {
        (self.state().epoch(), self.state().iteration())
    }
}

/// The message of a call that must fail.
#[track_caller]
pub(crate) fn message<V: std::fmt::Debug>(result: firebox_core::Result<V>) -> String {
    result.unwrap_err().to_string()
}
