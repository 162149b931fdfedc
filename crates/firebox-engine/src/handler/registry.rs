//! Plain handlers and attachments in one registry.

use std::any::Any;
use std::cell::RefMut;

use firebox_core::{BoxError, Context, Result, scope};
use firebox_events::{Event, HandlerId, Registry};

use crate::cx::Call;
use crate::{Attachment, Cx, State};

pub(crate) type Callback<'e, B, U, T, O> =
    Box<dyn FnMut(&mut Cx<'_, B, U, T, O>) -> Result<(), BoxError> + 'e>;

pub(crate) struct Hook<'e, B, U, T, O> {
    pub(crate) name: String,
    pub(crate) body: Body<'e, B, U, T, O>,
}

pub(crate) enum Body<'e, B, U, T, O> {
    Plain(Callback<'e, B, U, T, O>),
    Attached(Box<dyn AnyAttachment<B, U, T, O>>),
}

/// `Any` as a supertrait would demand `'static` of the user's state and the batch too.
pub(crate) trait AnyAttachment<B, U, T, O>: Attachment<B, U, T, O> {
    fn as_any(&self) -> &dyn Any;
    fn into_any(self: Box<Self>) -> Box<dyn Any>;
}

impl<B, U, T, O, A: Attachment<B, U, T, O> + Any> AnyAttachment<B, U, T, O> for A {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

impl<B, U, T, O> Hook<'_, B, U, T, O> {
    pub(crate) fn handle(&mut self, event: Event, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let _scope = scope::enter(&self.name);
        let handled = match &mut self.body {
            Body::Plain(callback) => callback(cx).map_err(Into::into),
            Body::Attached(attachment) => attachment.handle(cx),
        };
        handled.context(|| format!("`{}` failed on `{event}` at {}", self.name, cx.state().point()))
    }
}

/// An attachment on loan from the registry.
pub(crate) struct Lent<'r, B, U, T, O> {
    pub(crate) id: HandlerId,
    pub(crate) name: RefMut<'r, String>,
    pub(crate) attachment: RefMut<'r, Box<dyn AnyAttachment<B, U, T, O>>>,
}

impl<'r, B, U, T, O> Lent<'r, B, U, T, O> {
    /// Finds an attachment even if a handler has removed it.
    pub(crate) fn by_id(
        registry: &'r Registry<Hook<'_, B, U, T, O>>,
        id: HandlerId,
    ) -> Option<Self> {
        Self::new(id, registry.get_mut(id)?)
    }

    fn new(id: HandlerId, hook: RefMut<'r, Hook<'_, B, U, T, O>>) -> Option<Self> {
        let (name, body) = RefMut::map_split(hook, |hook| (&mut hook.name, &mut hook.body));
        let attachment = RefMut::filter_map(body, |body| match body {
            Body::Attached(attachment) => Some(attachment),
            Body::Plain(_) => None,
        });
        Some(Self { id, name, attachment: attachment.ok()? })
    }
}

/// The attachments that are not running, in the order of their stages.
pub(crate) fn attachments<'r, B, U, T, O>(
    registry: &'r Registry<Hook<'_, B, U, T, O>>,
) -> impl Iterator<Item = Lent<'r, B, U, T, O>> {
    registry.idle().filter_map(|(id, hook)| Lent::new(id, hook))
}

/// The registry as a `Cx` sees it, without the lifetime of its closures.
pub(crate) trait Hooks<B, U, T, O> {
    fn fire_nested(&self, outer: &mut Cx<'_, B, U, T, O>, event: Event) -> Result<()>;
    fn settle(&self, state: &mut State) -> Result<()>;
    fn disable(&self, id: HandlerId) -> bool;
}

impl<B, U, T, O> Hooks<B, U, T, O> for Registry<Hook<'_, B, U, T, O>> {
    fn fire_nested(&self, cx: &mut Cx<'_, B, U, T, O>, event: Event) -> Result<()> {
        let count = cx.run.state.note_firing(event);
        let outer = cx.call;
        let handled = self.matching(event, count).try_for_each(|(id, mut hook)| {
            cx.call = Call { handler: Some(id), event: Some((event, count)), ..outer };
            hook.handle(event, cx)
        });
        cx.call = outer;
        handled
    }

    fn settle(&self, state: &mut State) -> Result<()> {
        attachments(self).try_for_each(|Lent { name, mut attachment, .. }| {
            attachment.settle(state.stamped_metrics()).context(|| format!("`{name}` failed"))
        })
    }

    fn disable(&self, id: HandlerId) -> bool {
        Registry::disable(self, id)
    }
}
