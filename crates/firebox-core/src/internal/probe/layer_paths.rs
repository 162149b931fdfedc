//! The path of a layer in its model, which the layer itself does not know.
//!
//! A layer with a parameter is found by that parameter's id. One without, such as a pooling, is
//! invisible to Burn's visitors, but shows in the module's `Debug` text. If that has several layers
//! of its type, the one nearest to the layer that ran before is chosen.

use std::collections::{HashMap, HashSet};

/// What a module shows of its structure.
#[derive(Debug, Default)]
pub struct Outline {
    /// The path, the id and the address of each parameter and flag.
    pub parameters: Vec<(String, u64, usize)>,
    /// The module as `{:#?}` prints it.
    pub debug_text: String,
}

/// What a layer knows of itself. `kind` is the name of its type.
#[derive(Clone, Copy, Debug)]
pub enum Layer {
    /// It has a parameter with this id and address, whose path is the layer's plus `depth` names.
    Holding { kind: &'static str, id: u64, address: usize, depth: usize },
    /// It has no parameter. One that takes no memory has no address of its own either.
    Plain { kind: &'static str, address: Option<usize> },
    /// It is a function of this name.
    Function(&'static str),
}

#[derive(Debug, Default)]
pub(super) struct LayerPaths {
    parameters: Vec<(String, u64, usize)>,
    /// The path and the type of each part of the models, in the order of their fields.
    parts: Vec<(String, String)>,
    /// The layers without parameters that have run, as indices into `parts`.
    taken: HashSet<usize>,
    /// The same indices, by the layer's address.
    by_address: HashMap<usize, usize>,
    /// The path of the layer that ran last.
    latest: String,
}

impl LayerPaths {
    pub(super) fn add(&mut self, prefix: &str, outline: &Outline) {
        let prefixed = |path: &str| format!("{prefix}{path}");
        let parameters = outline.parameters.iter();
        self.parameters.extend(parameters.map(|(path, id, at)| (prefixed(path), *id, *at)));
        let parts = parts(&outline.debug_text).into_iter();
        self.parts.extend(parts.map(|(path, kind)| (prefixed(&path), kind.into())));
    }

    /// A function, or a layer that is in no learner's model, is named after the layer before it.
    pub(super) fn name_of(&mut self, layer: Layer) -> String {
        let (kind, path) = match layer {
            Layer::Holding { kind, id, address, depth } => (kind, self.holder(id, address, depth)),
            Layer::Plain { kind, address } => (kind, self.nearest(kind, address)),
            Layer::Function(name) => (name, None),
        };
        match path.as_deref().map(|path| path.trim_end_matches('.')) {
            // The whole model is this one layer.
            Some("") => self.latest = kind.into(),
            Some(path) => self.latest = path.into(),
            None if self.latest.is_empty() => return kind.into(),
            None => return format!("{}.{kind}", self.latest),
        }
        self.latest.clone()
    }

    fn holder(&self, id: u64, address: usize, depth: usize) -> Option<String> {
        // Tied parameters share their id.
        let places = self.parameters.iter().filter(|parameter| parameter.1 == id);
        let (path, ..) = places.min_by_key(|parameter| parameter.2 != address)?;
        Some(path.rsplitn(depth + 1, '.').nth(depth).unwrap_or_default().into())
    }

    /// Prefers the longest common path with the latest layer, then a layer that has not run yet,
    /// then one in a later field.
    fn nearest(&mut self, kind: &str, address: Option<usize>) -> Option<String> {
        let known = address.and_then(|address| self.by_address.get(&address)).copied();
        let before = self.parts.iter().position(|(path, _)| *path == self.latest).unwrap_or(0);
        let distance = |&index: &usize| {
            let names = self.parts[index].0.split('.').zip(self.latest.split('.'));
            let shared = names.take_while(|(one, other)| one == other).count();
            // A layer with an address is known by it, so a new address is another layer.
            let is_taken = self.taken.contains(&index);
            (is_taken && address.is_some(), usize::MAX - shared, is_taken, index < before)
        };
        let of_kind = (0..self.parts.len()).filter(|&index| self.parts[index].1 == kind);
        let index = known.or_else(|| of_kind.min_by_key(distance))?;
        self.taken.insert(index);
        self.by_address.extend(address.map(|address| (address, index)));
        Some(self.parts[index].0.clone())
    }
}

/// The path and the type of each value in `debug_text`. An option or an enum adds no name.
fn parts(debug_text: &str) -> Vec<(String, &str)> {
    struct Open {
        indent: usize,
        path: String,
        /// For a list or a tuple: how many items it has had.
        items: Option<usize>,
    }
    let (mut parts, mut open) = (Vec::new(), Vec::<Open>::new());
    for line in debug_text.lines() {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        if text.starts_with([')', ']', '}']) {
            continue;
        }
        while open.pop_if(|value| value.indent >= indent).is_some() {}
        let (name, value) = match (open.last_mut(), text.split_once(": ")) {
            (Some(Open { items: Some(count), .. }), _) => {
                *count += 1;
                ((*count - 1).to_string(), text)
            }
            (_, Some((field, value))) => (field.into(), value),
            _ => (String::new(), text),
        };
        let parent = open.last().map_or("", |parent| &parent.path);
        let path = format!("{parent}.{name}").trim_matches('.').to_owned();
        if value.ends_with(['{', '[', '(']) {
            open.push(Open { indent, path: path.clone(), items: (value.len() == 1).then_some(0) });
        }
        if !value.ends_with(['[', '(']) {
            parts.push((path, value.trim_end_matches([' ', '{', ','])));
        }
    }
    parts
}

#[cfg(test)]
#[expect(dead_code, reason = "only the `Debug` text of the fields is read")]
mod tests {
    use super::*;

    #[derive(Debug)]
    struct Pool {
        stride: [u8; 2],
    }
    #[derive(Debug)]
    struct Relu;
    #[derive(Debug)]
    struct Conv {
        weight: u8,
    }
    #[derive(Debug)]
    struct Block {
        conv: Conv,
        pool: Option<Pool>,
        activation: Relu,
    }
    #[derive(Debug)]
    struct Net {
        blocks: Vec<Block>,
        last: Pool,
    }

    /// The parameter of block `n` has the id `n`, and that of block 2 is tied to block 0's.
    fn names(layers: &[Layer]) -> Vec<String> {
        let pool = || Pool { stride: [2, 2] };
        let block = |_| Block { conv: Conv { weight: 0 }, pool: Some(pool()), activation: Relu };
        let net = Net { blocks: (0..3).map(block).collect(), last: pool() };
        let parameter = |n: usize| (format!("blocks.{n}.conv.weight"), n as u64 % 2, n);
        let mut paths = LayerPaths::default();
        let parameters = (0..3).map(parameter).collect();
        paths.add("g.", &Outline { parameters, debug_text: format!("{net:#?}") });
        layers.iter().map(|&layer| paths.name_of(layer)).collect()
    }

    fn conv(block: usize) -> Layer {
        Layer::Holding { kind: "Conv", id: block as u64 % 2, address: block, depth: 1 }
    }

    fn pool(address: usize) -> Layer {
        Layer::Plain { kind: "Pool", address: Some(address) }
    }

    #[test]
    fn a_layer_without_parameters_is_the_one_beside_the_last() {
        let relu = Layer::Plain { kind: "Relu", address: None };
        let layers = [conv(1), pool(1), relu, conv(0), pool(0), conv(2), pool(2), pool(3), pool(1)];
        let expected = [
            "g.blocks.1.conv",
            "g.blocks.1.pool",
            "g.blocks.1.activation",
            "g.blocks.0.conv",
            "g.blocks.0.pool",
            "g.blocks.2.conv",
            "g.blocks.2.pool",
            "g.last",
            "g.blocks.1.pool",
        ];
        assert_eq!(names(&layers), expected);
    }

    #[test]
    fn what_has_no_path_is_named_after_the_layer_before_it() {
        let stranger = Layer::Holding { kind: "Conv", id: 7, address: 7, depth: 1 };
        let layers = [Layer::Function("relu"), conv(0), Layer::Function("relu"), stranger];
        let expected = ["relu", "g.blocks.0.conv", "g.blocks.0.conv.relu", "g.blocks.0.conv.Conv"];
        assert_eq!(names(&layers), expected);
    }
}
