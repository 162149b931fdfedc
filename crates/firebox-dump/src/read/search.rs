//! Finds every tensor and array in a pickle, whatever holds it, and names each by its path.
//!
//! The search goes depth first. An object that is held in several places is listed under each, so
//! that a name does not depend on what happens to be shared. Two kinds of object are entered only
//! once, as the paths through them could be countless: those that hold no tensor, and those that
//! lead back to a holder of theirs. What cannot be read is listed with the cause.

use std::collections::HashMap;

use firebox_core::Result;

use super::format::{Format, HEAD_BYTES};
use super::numpy::pickled::Pickled;
use super::parts::{self, Parts, Step};
use super::pickle::object::{Id, Object, Pickle};
use super::torch::rebuild::{Data, Rebuilder, Tensor};
use super::torch::storage::Storages;
use crate::entry::{Content, join};
use crate::limits::{self, Budget};

/// The limit on the depth of the search, including steps that add nothing to a path.
const RECURSION: usize = 4 * limits::NESTING;

pub(super) struct Search<'a> {
    pickle: &'a Pickle,
    rebuilder: Rebuilder<'a>,
    budget: &'a mut Budget,
    marks: HashMap<Id, Mark>,
    /// The steps from the root to the current object.
    trail: Vec<Step>,
    /// The least depth of an open object that the current one refers back to. This detects cycles.
    shallowest: usize,
    found: Vec<Hit>,
}

#[derive(Clone, Copy)]
enum Mark {
    /// It is being searched, at this depth.
    Open(usize),
    /// It is not to be entered again.
    Closed,
}

struct Hit {
    path: String,
    /// The type and length of each key, which tell `{"a.b": x}` from `{"a": {"b": x}}`.
    keys: Vec<(u8, u32)>,
    content: Content,
}

impl<'a> Search<'a> {
    pub(super) fn new(pickle: &'a Pickle, storages: Storages<'a>, budget: &'a mut Budget) -> Self {
        let (marks, trail, found) = Default::default();
        let rebuilder = Rebuilder::new(pickle, storages);
        Self { pickle, rebuilder, budget, marks, trail, shallowest: usize::MAX, found }
    }

    /// What `id` is if it is a tensor or a parameter of PyTorch's.
    pub(super) fn torch_tensor(&mut self, mut id: Id) -> Option<Content> {
        for _ in 0..limits::NESTING {
            match self.rebuilder.tensor(id)?.data {
                Data::Own(view) => return Some(view.into()),
                Data::Of(inner) => id = inner,
                Data::InState => break,
            }
        }
        None
    }

    /// Searches `id` under the name `name`.
    pub(super) fn visit_as(&mut self, name: &'static str, id: Id) -> Result<()> {
        self.visit_parts(vec![(Step::Name(name), id)])
    }

    /// Searches the parts of `dict` other than that under `key`.
    pub(super) fn visit_beside(&mut self, dict: Id, key: &str) -> Result<()> {
        let mut parts = parts::of(self.pickle, dict);
        parts.retain(|(step, _)| {
            !matches!(*step, Step::Entry(other, _) if self.pickle.name(other) == Some(key))
        });
        self.visit_parts(parts)
    }

    /// What was found, in the order of the pickle.
    pub(super) fn finish(self) -> Vec<(String, Content)> {
        // The comparator pairs equal paths in order, which must not depend on the order of a dict.
        let mut places: Vec<_> = (0..self.found.len()).collect();
        places.sort_by_key(|&at| &self.found[at].path);
        let mut hits: Vec<_> = self.found.into_iter().enumerate().collect();
        hits.sort_by(|(_, a), (_, b)| (&a.path, &a.keys).cmp(&(&b.path, &b.keys)));
        hits.iter_mut().zip(places).for_each(|((at, _), place)| *at = place);
        hits.sort_by_key(|&(at, _)| at);
        hits.into_iter().map(|(_, hit)| (hit.path, hit.content)).collect()
    }

    /// Searches `id`. Fails only if the whole search is past a limit.
    pub(super) fn visit(&mut self, id: Id) -> Result<()> {
        match &self.pickle[id] {
            Object::Tuple(all) | Object::List(all) | Object::Set(all) | Object::Dict(all)
                if !all.is_empty() => {}
            Object::Call(_) | Object::Persistent(_) | Object::Bytes(..) => {}
            _ => return Ok(()),
        }
        let depth = self.trail.len();
        match self.marks.get(&id) {
            Some(Mark::Closed) => return Ok(()),
            Some(&Mark::Open(at)) => {
                self.shallowest = self.shallowest.min(at);
                return Ok(());
            }
            None => {}
        }
        let (most, named) = (limits::NESTING, |step: &&Step| !matches!(step, Step::None));
        if depth > RECURSION || depth > most && self.trail.iter().filter(named).count() > most {
            return self.refuse(format!("it is nested more than {most} deep, which is the limit"));
        }

        self.marks.insert(id, Mark::Open(depth));
        let (outer, found) =
            (std::mem::replace(&mut self.shallowest, usize::MAX), self.found.len());
        self.enter(id)?;
        if self.found.len() == found || self.shallowest < depth {
            self.marks.insert(id, Mark::Closed);
        } else {
            self.marks.remove(&id);
        }
        self.shallowest = self.shallowest.min(outer);
        Ok(())
    }

    fn enter(&mut self, id: Id) -> Result<()> {
        let pickle = self.pickle;
        if let Some(tensor) = self.rebuilder.tensor(id) {
            return self.enter_tensor(tensor);
        }
        if let Some(array) = Pickled::recognise(pickle, id) {
            return self.enter_array(&array);
        }
        let found = self.found.len();
        self.visit_parts(parts::of(pickle, id))?;
        match pickle.call(id).and_then(|call| pickle.global(call.callee)) {
            Some(("array", "array" | "_array_reconstructor")) => {
                self.refuse("an `array.array` is not supported".into())
            }
            Some((module, "_reconstruct" | "_frombuffer"))
                if module.starts_with("numpy") && self.found.len() == found =>
            {
                self.refuse("the array's description is malformed".into())
            }
            _ if pickle.head(id, HEAD_BYTES).is_some_and(|(head, _)| Format::is_known(&head)) => {
                self.refuse("these bytes hold a file of their own; load it before saving".into())
            }
            _ => Ok(()),
        }
    }

    fn enter_tensor(&mut self, Tensor { data, state }: Tensor) -> Result<()> {
        let found = self.found.len();
        match data {
            Data::Own(view) => self.add("", view.into())?,
            Data::Of(inner) => self.visit_parts(vec![(Step::None, inner)])?,
            Data::InState => {}
        }
        if let Some(state) = state {
            self.visit_parts(parts::of_state(self.pickle, state))?;
        }
        if self.found.len() == found {
            self.refuse("the tensor has no data in the file".into())?;
        }
        Ok(())
    }

    fn enter_array(&mut self, pickled: &Pickled<'_>) -> Result<()> {
        let pickle = self.pickle;
        let array = match pickled.array(pickle, self.budget) {
            Ok(array) => array,
            Err(error) => return self.add("", Err(error).into()),
        };
        let is_in_key = || self.trail.iter().any(|step| matches!(step, Step::Key(_)));
        match array.element.kind() {
            // A scalar that is a key appears in the path of its value.
            _ if pickled.is_scalar() && is_in_key() => {}
            // NumPy's scalar strings are passed over, as Python's are.
            Some('U' | 'S') if pickled.is_scalar() => {}
            kind if array.element.has_objects => {
                let (items, found) =
                    (pickle.items(pickled.data).unwrap_or_default(), self.found.len());
                self.visit_parts(match *items {
                    // What `numpy.save` makes of a dict.
                    [only] if array.shape.is_empty() => vec![(Step::None, only)],
                    [] => vec![(Step::None, pickled.data)],
                    _ => parts::numbered(items).collect(),
                })?;
                let is_number = |&id: &Id| matches!(pickle[id], Object::Int(_) | Object::Float(_));
                if kind.is_none() || self.found.len() == found || items.iter().any(is_number) {
                    self.refuse("an array of Python's own values is not supported".into())?;
                }
            }
            _ => {
                let views = match pickle.extent(pickled.data) {
                    Ok(data) => array.views(&data, 0),
                    Err(error) => vec![(String::new(), Err(error).into())],
                };
                views.into_iter().try_for_each(|(field, content)| self.add(&field, content))?;
            }
        }
        match *pickled.rest {
            // A masked array adds the bytes of its mask, and the value that fills it.
            [mask, fill] if let Ok(data) = pickle.extent(mask) => {
                for (field, content) in array.mask().views(&data, 0) {
                    self.add(&join("mask", &field), content)?;
                }
                self.visit_as("fill_value", fill)
            }
            _ => self.visit_parts(parts::numbered(pickled.rest).collect()),
        }
    }

    fn visit_parts(&mut self, parts: Parts) -> Result<()> {
        self.budget.spend(4 * parts.len())?;
        for (step, part) in parts {
            self.trail.push(step);
            self.visit(part)?;
            self.trail.pop();
        }
        Ok(())
    }

    fn refuse(&mut self, why: String) -> Result<()> {
        self.add("", Content::Unreadable(why))
    }

    /// Lists `content` as the `field` of the current object, or as that object if `field` is empty.
    fn add(&mut self, field: &str, content: Content) -> Result<()> {
        let (mut words, mut keys) = (Vec::new(), Vec::new());
        for &step in self.trail.iter().filter(|step| !matches!(step, Step::None)) {
            let word = step.spell(self.pickle, self.budget);
            let kind = match step {
                Step::Entry(key, _) => self.pickle.type_name(key).bytes().next().unwrap_or(0),
                _ => 0,
            };
            self.budget.spend(word.len() + 8)?;
            keys.push((kind, word.len() as u32));
            words.push(word);
        }
        self.budget.spend_on_tensor(field.len())?;
        self.found.push(Hit { path: join(&words.join("."), field), keys, content });
        Ok(())
    }
}
