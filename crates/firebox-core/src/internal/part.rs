//! Where each tensor sits in its module: in which layer, and as a parameter, a buffer or a tie.

use std::collections::HashMap;

use super::path::Path;
use crate::Tensors;

/// The last names in the paths of a LoRA adapter's factors, below the weight that it adapts.
pub const FACTORS: [&str; 2] = [".lora.a", ".lora.b"];

/// One tensor of a module.
#[derive(Clone, Debug, Default)]
pub struct Part {
    /// The name of the innermost struct that holds it, such as `Linear`.
    pub layer: String,
    /// Its path without the variants of enums, which other libraries do not have.
    pub plain_path: String,
    /// Whether it is a buffer, such as a running statistic, and not a parameter.
    pub is_buffer: bool,
    /// The first path that holds the same parameter. That is its own path unless it is tied.
    pub first_place: String,
    /// If it has an adapter, the number that the product of the factors is multiplied by.
    pub adapter_scale: Option<f64>,
}

/// Collects the parts while an adapter visits a module.
#[derive(Debug, Default)]
pub struct PartList {
    path: Path,
    plain_path: Path,
    /// For each name in `path`, the type that has it as a field, as Burn writes it: `Struct:Linear`.
    owners: Vec<String>,
    first_places: HashMap<u64, String>,
    pub parts: Tensors<Part>,
}

impl PartList {
    pub fn enter(&mut self, name: &str, owner: &str) {
        self.path.push(name);
        if !owner.starts_with("Enum:") {
            self.plain_path.push(name);
        }
        self.owners.push(owner.into());
    }

    pub fn exit(&mut self) {
        self.path.pop();
        if self.owners.pop().is_some_and(|owner| !owner.starts_with("Enum:")) {
            self.plain_path.pop();
        }
    }

    /// Adds the tensor at the current path. Tied tensors have the same `id`.
    pub fn add(&mut self, id: u64, is_parameter: impl Fn(&str) -> bool) {
        let path = self.path.as_str();
        let layer = self.owners.iter().rev().find_map(|owner| owner.strip_prefix("Struct:"));
        let part = Part {
            layer: layer.unwrap_or_default().into(),
            plain_path: self.plain_path.as_str().into(),
            is_buffer: !is_parameter(path),
            first_place: self.first_places.entry(id).or_insert_with(|| path.into()).clone(),
            adapter_scale: None,
        };
        self.parts.insert(path.into(), part);
    }
}

/// Whether `path` is that of a factor of an adapter.
pub fn is_factor(path: &str) -> bool {
    FACTORS.iter().any(|factor| path.ends_with(factor))
}
