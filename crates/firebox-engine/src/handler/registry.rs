//! Plain handlers and attachments in one registry.

use std::cell::RefMut;

use firebox_core::internal::scope;
use firebox_core::{BoxError, Context, Result};
use firebox_events::internal::Registry;
use firebox_events::{Event, HandlerId};

use super::attachment::{AnyAttachment, Boxed};
use super::context::{Call, Dispatch, Run};
use crate::{Cx, State};

pub(crate) type Callback<'e, B, U, T, O> =
    Box<dyn FnMut(&mut Cx<'_, B, U, T, O>) -> Result<(), BoxError> + 'e>;

pub(crate) struct Handler<'e, B, U, T, O> {
    pub(crate) name: String,
    pub(crate) body: Body<'e, B, U, T, O>,
}

pub(crate) enum Body<'e, B, U, T, O> {
    Plain(Callback<'e, B, U, T, O>),
    Attached(Boxed<B, U, T, O>),
}

impl<B, U, T, O> Handler<'_, B, U, T, O> {
    pub(crate) fn handle(&mut self, event: Event, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let _scope = scope::enter(&self.name);
        let handled = match &mut self.body {
            Body::Plain(callback) => callback(cx).map_err(Into::into),
            Body::Attached(attachment) => attachment.handle(cx),
        };
        handled.context(|| format!("`{}` failed on `{event}` at {}", self.name, cx.state().point()))
    }
}

/// An attachment, borrowed from the registry.
pub(crate) struct AttachmentRef<'r, B, U, T, O> {
    pub(crate) id: HandlerId,
    pub(crate) name: RefMut<'r, String>,
    pub(crate) attachment: RefMut<'r, Box<dyn AnyAttachment<B, U, T, O>>>,
}

impl<'r, B, U, T, O> AttachmentRef<'r, B, U, T, O> {
    /// Finds an attachment even if a handler has removed it.
    pub(crate) fn by_id(
        registry: &'r Registry<Handler<'_, B, U, T, O>>,
        id: HandlerId,
    ) -> Option<Self> {
        Self::new(id, registry.get_mut(id)?)
    }

    fn new(id: HandlerId, handler: RefMut<'r, Handler<'_, B, U, T, O>>) -> Option<Self> {
        let (name, body) =
            RefMut::map_split(handler, |handler| (&mut handler.name, &mut handler.body));
        let attachment = RefMut::filter_map(body, |body| match body {
            Body::Attached(attachment) => Some(attachment),
            Body::Plain(_) => None,
        });
        Some(Self { id, name, attachment: attachment.ok()? })
    }
}

/// The attachments that are not running, in the order of their stages.
pub(crate) fn attachments<'r, B, U, T, O>(
    registry: &'r Registry<Handler<'_, B, U, T, O>>,
) -> impl Iterator<Item = AttachmentRef<'r, B, U, T, O>> {
    registry.idle().filter_map(|(id, handler)| AttachmentRef::new(id, handler))
}

impl<B, U, T, O> Dispatch<B, U, T, O> for Registry<Handler<'_, B, U, T, O>> {
    fn fire_nested(&self, cx: &mut Cx<'_, B, U, T, O>, event: Event) -> Result<()> {
        let count = cx.run.state.note_firing(event);
        let outer = cx.call;
        let handled = self.matching(event, count, ..).try_for_each(|(id, mut handler)| {
            cx.call = Call { handler: Some(id), event: Some((event, count)), ..outer };
            handler.handle(event, cx)
        });
        cx.call = outer;
        handled
    }

    fn settle(&self, state: &mut State) -> Result<()> {
        attachments(self).try_for_each(|AttachmentRef { name, mut attachment, .. }| {
            attachment.settle(state.metrics_on_demand()).context(|| format!("`{name}` failed"))
        })
    }

    fn disable(&self, id: HandlerId) -> bool {
        Registry::disable(self, id)
    }
}

/// The engine's fields that a `Cx` borrows, apart from the handlers that get it.
pub(crate) struct CxParts<B, U, T, O> {
    pub(crate) user: U,
    pub(crate) run: Run<B, T>,
    pub(crate) batch: Option<T>,
    pub(crate) output: Option<O>,
}

impl<B, U, T, O> CxParts<B, U, T, O> {
    #[inline]
    pub(crate) fn cx<'a>(
        &'a mut self,
        handlers: &'a Registry<Handler<'_, B, U, T, O>>,
        call: Call<'a>,
    ) -> Cx<'a, B, U, T, O> {
        let Self { user, run, batch, output } = self;
        Cx { user, run, handlers, batch: batch.as_ref(), output: output.as_ref(), call }
    }
}
