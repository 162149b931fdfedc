//! Spreads a snapshot over the data files of a checkpoint, and writes them one tensor at a time.
//!
//! A first walk through the records gives each tensor its file and key, and builds the tree of
//! references. No tensor is fetched until its file is written, and each is checked for NaNs on the way.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;

use firebox_core::internal::safetensors;
use firebox_core::{HostTensor, Record, Result, Role, Tensors};

use super::export::Export;
use super::non_finite::Forbidden;
use super::tree::{self, Node, Reference};
use crate::names::{AVERAGED, OTHER_TENSORS, TREE, WEIGHTS};
use crate::snapshot::{Snapshot, USER};

/// Writes the content of a file.
pub(crate) type Fill<'a> = &'a mut dyn FnMut(&mut dyn Write) -> Result<()>;

/// Has `create` make each data file. Returns the names of the user's tensors that hold what a sound
/// run does not produce.
pub(crate) fn data_files(
    snapshot: &Snapshot,
    mut create: impl FnMut(&str, Fill<'_>) -> Result<()>,
) -> Result<BTreeSet<String>> {
    let (first, others) = snapshot.stored_parts()?;
    let export = first.child(USER).map(Export::of).unwrap_or_default();
    let mut layout = Layout { export, other_tensors: Tensors::new(), watched: HashMap::new() };
    let ranks = [first].into_iter().chain(&others).enumerate().map(|(rank, record)| {
        Node::of(record, &[], &mut |place, record, name| layout.put(rank, place, record, name))
    });
    let nodes = Vec::from_iter(ranks);

    let Layout { export, other_tensors, watched } = &layout;
    let metadata = export.metadata()?;
    let mut non_finite = BTreeSet::new();
    for (file, reference, tensors, metadata) in [
        (WEIGHTS, Reference::Weights as fn(_) -> _, Some(&export.weights), &metadata),
        (AVERAGED, Reference::Averaged, export.averaged.as_ref(), &metadata),
        (OTHER_TENSORS, Reference::State, Some(other_tensors), &HashMap::new()),
    ] {
        let Some(tensors) = tensors else { continue };
        let mut inspect = |key: &str, tensor: &HostTensor| {
            let watch = watched.get(&reference(key.into()));
            non_finite
                .extend(watch.filter(|(_, bad)| bad.is_in(tensor)).map(|(name, _)| name.clone()));
        };
        create(file, &mut |out| safetensors::write(out, tensors, metadata.clone(), &mut inspect))?;
    }
    create(TREE, &mut |out| tree::write(&nodes, out))?;
    Ok(non_finite)
}

struct Layout<'a> {
    export: Export<'a>,
    other_tensors: Tensors<HostTensor>,
    /// The user's tensors, with their names for the manifest.
    watched: HashMap<Reference, (String, Forbidden)>,
}

impl<'a> Layout<'a> {
    fn put(&mut self, rank: usize, place: &[&'a str], record: &Record, name: &str) -> Reference {
        let role = record.role_of(name);
        let below_user = place.strip_prefix(&[USER]);
        let exported = below_user.filter(|_| rank == 0).and_then(|at| self.export.key(at, name));
        let mut full_name = format!("rank{rank}/{}", [place, &[name]].concat().join("/"));
        let forbidden = Forbidden::in_tensor(role, exported.is_some());
        let reference = match exported {
            Some(key) if role == Some(Role::Average) => Reference::Averaged(key.clone()),
            Some(key) => {
                full_name.clone_from(key);
                Reference::Weights(key.clone())
            }
            None => {
                // Joined names can collide.
                while self.other_tensors.contains_key(&full_name) {
                    full_name.push('\'');
                }
                self.other_tensors.insert(full_name.clone(), record.tensors()[name].clone());
                Reference::State(full_name.clone())
            }
        };
        if below_user.is_some() {
            self.watched.insert(reference.clone(), (full_name, forbidden));
        }
        reference
    }
}
