//! LoRA's adapters in the format of PEFT.

use std::collections::BTreeSet;
use std::path::Path;

use firebox_core::internal::late::fetch;
use firebox_core::{Result, Tensors, Weights, bail, ensure};
use serde_json::{Map, Value, json};

use crate::export::{Contents, factors, in_their_layout};
use crate::names::split;
use crate::tensor::transposed;
use crate::{Export, files};

const PREFIX: &str = "base_model.model";

/// The end of a class's name in transformers, and PEFT's word for its task.
const TASKS: [(&str, &str); 6] = [
    ("ForSequenceClassification", "SEQ_CLS"),
    ("ForTokenClassification", "TOKEN_CLS"),
    ("ForQuestionAnswering", "QUESTION_ANS"),
    ("ForCausalLM", "CAUSAL_LM"),
    ("LMHeadModel", "CAUSAL_LM"),
    ("ForConditionalGeneration", "SEQ_2_SEQ_LM"),
];

impl<W: Weights> Export<'_, W> {
    /// Writes LoRA's adapters into `folder`, for PEFT. They come with each layer that is not as the
    /// pretrained model has it, such as a new head, and with the config and the tokenizer.
    ///
    /// # Errors
    ///
    /// If the model has no adapter, or a layer has both an adapter and other changes.
    pub fn write_adapter(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        self.write_with(folder, |contents| {
            let (Contents { places, weights }, changed) = (contents, self.changed_modules(contents)?);
            let (mut tensors, mut ranks, mut alphas) = (Tensors::new(), Map::new(), Map::new());
            let mut is_conv1d = false;
            for (path, place) in places {
                let (name, module) = (&place.theirs.name, split(&place.theirs.name).0);
                if let Some((scale, [a, b])) = place.part.adapter_scale.zip(factors(weights, path)) {
                    ensure!(!changed.contains(module), "`{path}` has an adapter, but its layer has changed too");
                    let rank = b.shape()[0];
                    ranks.insert(module.into(), rank.into());
                    // Burn keeps alpha over the rank, and gives it in `f32`.
                    alphas.insert(module.into(), ((scale * rank as f64 * 1e4).round() / 1e4).into());
                    is_conv1d |= place.part.layer == "Linear" && !place.theirs.is_transposed;
                    for (letter, factor) in [("A", a), ("B", b)] {
                        let key = match &*place.part.layer {
                            "Embedding" => format!("{PREFIX}.{module}.lora_embedding_{letter}"),
                            _ => format!("{PREFIX}.{module}.lora_{letter}.weight"),
                        };
                        tensors.insert(key, transposed(factor));
                    }
                } else if changed.contains(module) {
                    tensors.insert(format!("{PREFIX}.{name}"), in_their_layout(weights[path].clone(), place));
                }
            }
            let targets = Vec::from_iter(ranks.keys().cloned());
            let (Some(rank), Some(alpha)) = (take_usual(&mut ranks), take_usual(&mut alphas)) else {
                bail!("the model has no adapter");
            };
            let config = json!({
                "peft_type": "LORA",
                "task_type": self.task(),
                "base_model_name_or_path": std::path::absolute(&self.source.folder)?.to_string_lossy(),
                "target_modules": targets,
                "modules_to_save": (!changed.is_empty()).then_some(&changed),
                "r": rank,
                "rank_pattern": ranks,
                "lora_alpha": alpha,
                "alpha_pattern": alphas,
                "fan_in_fan_out": is_conv1d,
                "inference_mode": true,
            });
            files::write_tensors(&folder.join("adapter_model.safetensors"), &tensors)?;
            files::write_json(&folder.join("adapter_config.json"), &config)
        })
    }

    /// PyTorch's names of the modules that have a tensor which is not the pretrained one.
    fn changed_modules<'c>(&self, contents: &'c Contents) -> Result<BTreeSet<&'c str>> {
        let mut changed = BTreeSet::new();
        for (path, place) in
            contents.places.iter().filter(|(path, place)| place.part.first_place == **path)
        {
            let weight = &contents.weights[path];
            let original = self.source.tensor_for(path, place, weight)?;
            if original.as_ref().map(fetch).transpose()? != Some(fetch(weight)?) {
                changed.insert(split(&place.theirs.name).0);
            }
        }
        Ok(changed)
    }

    fn task(&self) -> Option<&'static str> {
        let listed = || self.source.config.as_ref()?.get("architectures")?[0].as_str();
        let class = self.architecture.as_deref().or_else(listed)?;
        TASKS.into_iter().find(|(end, _)| class.ends_with(end)).map(|(_, task)| task)
    }
}

/// The first value, leaving only the modules that have another.
fn take_usual(by_module: &mut Map<String, Value>) -> Option<Value> {
    let usual = by_module.values().next()?.clone();
    by_module.retain(|_, value| *value != usual);
    Some(usual)
}
