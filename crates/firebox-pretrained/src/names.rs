//! From the path of a model's tensor to its name and layout in PyTorch.
//!
//! This goes one way only. Loading asks it which tensor to read, and an export what to call one.

use firebox_core::internal::part::Part;
use firebox_core::internal::pattern::Pattern;
use firebox_core::{Result, ensure};

/// These keep a linear layer's weight as Burn does, in transformers' `Conv1D`.
const CONV1D_MODELS: [&str; 4] = ["decision_transformer", "gpt2", "imagegpt", "openai-gpt"];
const CONV1D_LAYERS: [&str; 4] = ["c_attn", "c_fc", "c_proj", "q_attn"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    /// Ours and theirs.
    pub(crate) rules: Vec<(String, String)>,
    pub(crate) untransposed: Vec<Pattern>,
    pub(crate) model_type: String,
}

/// A tensor of the model as PyTorch has it.
#[derive(Clone, Debug)]
pub(crate) struct Counterpart {
    pub(crate) name: String,
    /// What files from TensorFlow's days call a norm's parameter.
    pub(crate) old_name: Option<String>,
    pub(crate) is_transposed: bool,
}

impl Names {
    pub(crate) fn check(&self) -> Result<()> {
        for (ours, theirs) in &self.rules {
            let stars = |text: &str| text.split('.').filter(|&name| name == "*").count();
            let are_whole =
                [ours, theirs].iter().all(|text| text.matches('*').count() == stars(text));
            ensure!(
                are_whole && stars(ours) == stars(theirs),
                "in the names `{ours}` and `{theirs}`, a `*` must stand for one whole name, and both \
                 need equally many"
            );
        }
        Ok(())
    }

    /// The beginnings of ours that no tensor's path has, which may be misspelt.
    pub(crate) fn idle_rules<'a>(
        &self,
        parts: impl Iterator<Item = &'a Part> + Clone,
    ) -> Vec<&String> {
        let fits = |ours| parts.clone().any(|part| rename(&part.plain_path, ours, "").is_some());
        self.rules.iter().map(|(ours, _)| ours).filter(|&ours| !fits(ours)).collect()
    }

    pub(crate) fn counterpart(&self, path: &str, part: &Part) -> Counterpart {
        let plain = &part.plain_path;
        let renamed = self.rules.iter().find_map(|(ours, theirs)| rename(plain, ours, theirs));
        let renamed = renamed.unwrap_or_else(|| plain.clone());
        let (module, field) = split(&renamed);
        let theirs = match (&*part.layer, field) {
            (layer, "gamma") if layer.ends_with("Norm") => "weight",
            (layer, "beta") if layer.ends_with("Norm") => "bias",
            ("PRelu", "alpha") => "weight",
            _ => field,
        };
        let is_conv1d =
            CONV1D_MODELS.contains(&&*self.model_type) && CONV1D_LAYERS.contains(&split(module).1);
        let is_transposed = (&*part.layer, split(plain).1) == ("Linear", "weight")
            && !is_conv1d
            && !self.untransposed.iter().any(|pattern| pattern.matches(path));
        let name = format!("{}{theirs}", &renamed[..renamed.len() - field.len()]);
        Counterpart { old_name: (name != renamed).then_some(renamed), name, is_transposed }
    }
}

/// The path of a tensor's module, and its own name in that.
pub(crate) fn split(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("", name))
}

/// `path` with `theirs` in place of its beginning `ours`, if it has that.
fn rename(path: &str, ours: &str, theirs: &str) -> Option<String> {
    let segments = |text| str::split(text, '.').filter(|segment| !segment.is_empty());
    let (mut rest, mut stars) = (segments(path), Vec::new());
    for wanted in segments(ours) {
        match rest.next()? {
            found if wanted == "*" => stars.push(found),
            found if found == wanted => {}
            _ => return None,
        }
    }
    let mut stars = stars.into_iter();
    let start =
        segments(theirs).filter_map(|name| if name == "*" { stars.next() } else { Some(name) });
    Some(Vec::from_iter(start.chain(rest)).join("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_replaces_whole_names_at_the_start() {
        let check = |ours, theirs| rename("layers.10.up.weight", ours, theirs);
        assert_eq!(check("layers.*.up", "h.*.mlp.fc").as_deref(), Some("h.10.mlp.fc.weight"));
        assert_eq!(check("", "model").as_deref(), Some("model.layers.10.up.weight"));
        assert_eq!(check("layers", "").as_deref(), Some("10.up.weight"));
        assert_eq!(check("layers.10.up.weight", "w").as_deref(), Some("w"));
        assert_eq!([check("layers.1", "h"), check("up", "fc")], [None, None]);
    }
}
