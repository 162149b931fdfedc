use std::fs;
use std::path::Path;

use burn::module::Module;
use burn::optim::AdamConfig;
use firebox::burn::BurnModule;
use firebox::checkpoint::read_weights;
use firebox::pretrained::Pretrained;
use firebox::{DType, Learner, Model, Weights};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::loading::{folder_of, open, theirs, tiny};
use crate::lora::adapted;
use crate::{assert_fails, largest_gap, model, model_from, train};

fn json_in(folder: &Path, name: &str) -> Value {
    serde_json::from_slice(&fs::read(folder.join(name)).unwrap()).unwrap()
}

#[test]
fn an_export_gives_back_what_was_loaded_with_the_new_labels() {
    let (mut model, folder, out) = (tiny(), folder_of(&theirs(DType::BF16)), tempdir().unwrap());
    let config = json!({ "hidden_size": 2, "dtype": "bfloat16", "num_labels": 9, "id2label": { "8": "old" } });
    fs::write(folder.path().join("config.json"), format!("\u{feff}{config}")).unwrap();
    fs::write(folder.path().join("tokenizer.json"), "{}").unwrap();
    let source = open(&folder);
    source.load_into(&mut model).unwrap();
    source.export(&model).architecture("Tiny").labels(["a", "b", "c"]).write(&out).unwrap();

    assert_eq!(read_weights(out.path().join("model.safetensors")).unwrap(), theirs(DType::F32));
    assert_eq!(json_in(out.path(), "tokenizer.json"), json!({}));
    let expected = json!({
        "hidden_size": 2,
        "dtype": "float32",
        "architectures": ["Tiny"],
        "id2label": { "0": "a", "1": "b", "2": "c" },
        "label2id": { "a": 0, "b": 1, "c": 2 },
    });
    assert_eq!(json_in(out.path(), "config.json"), expected);

    assert_fails(source.export(&model).write(&folder), "would replace the pretrained model");
    assert_fails(source.export(&model).write_adapter(&out), "the model has no adapter");
    let clashing = Pretrained::open(&folder).unwrap().names(&[("head", "embed")]);
    assert_fails(
        clashing.export(&model).write(&out),
        "would be called `embed.weight`, as another tensor is",
    );
}

#[test]
fn adapters_are_merged_as_burn_merges_them_or_written_for_peft() {
    let (folder, out) = (folder_of(&theirs(DType::F32)), tempdir().unwrap());
    let [base, merged, adapter] = ["base", "merged", "adapter"].map(|name| out.path().join(name));
    Pretrained::open(&folder)
        .unwrap()
        .export(&model(AdamConfig::new().init()))
        .write(&base)
        .unwrap();
    let (source, mut learner) = (Pretrained::open(&base).unwrap(), Learner::new(adapted(0), 0.05));
    let (trained, best) = (train(&mut learner, 0..4), learner.model().eval());
    source.export(&best).write(&merged).and(source.export(&best).write_adapter(&adapter)).unwrap();

    let mut reloaded = model_from(1, AdamConfig::new().init());
    Pretrained::open(&merged).unwrap().load_into(&mut reloaded).unwrap();
    let expected =
        BurnModule::new(best.into_module().materialize()).unwrap().read_weights().unwrap();
    for (path, weight) in reloaded.read_weights().unwrap() {
        assert!(largest_gap(&weight, &expected[&path]) < 1e-6, "{path}");
    }
    assert!(largest_gap(&expected["layers.0.weight"], &trained["layers.0.weight"]) > 0.01);

    let config = json_in(&adapter, "adapter_config.json");
    let found =
        ["r", "lora_alpha", "target_modules", "modules_to_save"].map(|key| config[key].clone());
    assert_eq!(json!(found), json!([2, 3.0, ["layers.0", "layers.2"], ["head", "norm"]]));
    let tensors = read_weights(adapter.join("adapter_model.safetensors")).unwrap();
    assert_eq!(tensors["base_model.model.layers.2.lora_A.weight"].shape(), [2, 4]);
    assert_eq!(tensors["base_model.model.head.weight"].shape(), [2, 4]);
}

#[test]
fn the_config_follows_a_head_of_another_size() {
    ["", "module."].into_iter().for_each(check_head_of_another_size);
}

fn check_head_of_another_size(prefix: &str) {
    let mut file = theirs(DType::F32);
    file.insert("head.weight".into(), firebox::HostTensor::new([5, 2], vec![0f32; 10]).unwrap());
    let file = file.into_iter().map(|(name, tensor)| (format!("{prefix}{name}"), tensor)).collect();
    let (folder, out) = (folder_of(&file), tempdir().unwrap());
    let exported = |config: serde_json::Value, labels: &[&str]| {
        fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        let (source, mut model) = (open(&folder).fresh("head"), tiny());
        source.load_into(&mut model)?;
        let export = source.export(&model);
        let export = if labels.is_empty() { export } else { export.labels(labels) };
        export.write(&out).map(|()| json_in(out.path(), "config.json"))
    };
    let of_timm =
        |count| json!({ "num_classes": count, "pretrained_cfg": { "num_classes": count } });
    assert_eq!(exported(of_timm(5), &[]).unwrap(), of_timm(3));
    assert_eq!(exported(of_timm(5), &["a", "b", "c"]).unwrap()["label_names"][2], "c");
    assert_fails(exported(of_timm(5), &["a", "b"]), "2 labels for a head with 3 outputs");

    let of_transformers = json!({ "id2label": { "0": 0, "1": 1, "2": 2, "3": 3, "4": 4 } });
    assert_eq!(exported(of_transformers, &[]).unwrap(), json!({ "num_labels": 3 }));
}
