use std::fs;
use std::path::Path;

use burn::module::Param;
use burn::nn::norm::{Normalization, NormalizationConfig};
use burn::nn::{Embedding, EmbeddingConfig, LayerNormConfig, Linear, LinearConfig, LinearLayout};
use burn::optim::SgdConfig;
use burn::prelude::*;
use firebox::burn::{BurnModel, BurnModule};
use firebox::checkpoint::write_weights;
use firebox::pretrained::Pretrained;
use firebox::{DType, HostTensor, Tensors, Weights};
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::{assert_fails, device, seeded};

#[derive(Module, Debug)]
pub(crate) struct Tiny {
    embed: Embedding,
    blocks: Vec<Linear>,
    norm: Normalization,
    tied: Param<Tensor<2>>,
    head: Linear,
}

pub(crate) const NAMES: &[(&str, &str)] = &[
    ("embed", "model.wte"),
    ("blocks.*", "model.h.*.fc"),
    ("norm", "model.ln"),
    ("tied", "lm_head.weight"),
];

pub(crate) fn tiny() -> BurnModel<Tiny> {
    let (_turn, device) = (seeded(0), device());
    let embed = EmbeddingConfig::new(3, 2).init(&device);
    let block = |layout| LinearConfig::new(2, 2).with_bias(false).with_layout(layout).init(&device);
    let tiny = Tiny {
        tied: embed.weight.clone(),
        embed,
        blocks: vec![block(LinearLayout::Row), block(LinearLayout::Col)],
        norm: NormalizationConfig::Layer(LayerNormConfig::new(2)).init(&device),
        head: LinearConfig::new(2, 3).with_bias(false).init(&device),
    };
    BurnModel::new(tiny, SgdConfig::new().init()).unwrap()
}

/// `tiny` as PyTorch would save it, with numbers that count up.
pub(crate) fn theirs(dtype: DType) -> Tensors<HostTensor> {
    let shapes: [(&str, &[usize]); 6] = [
        ("model.wte.weight", &[3, 2]),
        ("model.h.0.fc.weight", &[2, 2]),
        ("model.h.1.fc.weight", &[2, 2]),
        ("model.ln.weight", &[2]),
        ("model.ln.bias", &[2]),
        ("head.weight", &[3, 2]),
    ];
    let mut numbers = (1..).map(f64::from);
    let tensor = |(name, shape): (&str, &[usize])| {
        let values = Vec::from_iter(numbers.by_ref().take(shape.iter().product()));
        (name.into(), HostTensor::from_f64s(dtype, shape, &values).unwrap())
    };
    shapes.map(tensor).into()
}

pub(crate) fn folder_of(tensors: &Tensors<HostTensor>) -> TempDir {
    let folder = tempdir().unwrap();
    write_weights(folder.path().join("model.safetensors"), tensors).unwrap();
    folder
}

pub(crate) fn open(path: impl AsRef<Path>) -> Pretrained {
    Pretrained::open(path).unwrap().names(NAMES)
}

fn loaded(source: &Pretrained) -> Tensors<HostTensor> {
    let mut model = tiny();
    source.load_into(&mut model).unwrap();
    model.read_weights().unwrap()
}

fn renamed(change: impl Fn(&str) -> String) -> Tensors<HostTensor> {
    theirs(DType::F32).into_iter().map(|(name, tensor)| (change(&name), tensor)).collect()
}

#[test]
fn layers_compute_what_pytorchs_would() {
    let (mut model, folder) = (tiny(), folder_of(&theirs(DType::BF16)));
    assert_eq!(open(&folder).load_into(&mut model).unwrap(), [""; 0]);
    let (net, x) = (model.module(), Tensor::<2>::from_data([[1.0, 0.0]], &device()));
    let values = |y: Tensor<2>| Vec::from_iter(y.into_data().iter::<f32>());
    // PyTorch gives the first column of a weight for this input.
    assert_eq!(values(net.blocks[0].forward(x.clone())), [7.0, 9.0]);
    assert_eq!(values(net.blocks[1].forward(x.clone())), [11.0, 13.0]);
    assert_eq!(values(net.head.forward(x)), [19.0, 21.0, 23.0]);
    assert_eq!(values(net.embed.weight.val()), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert_eq!(values(net.tied.val()), values(net.embed.weight.val()));
    assert_eq!(model.read_weights().unwrap()["norm.Layer.beta"], vec![17.0f32, 18.0].into());
}

#[test]
fn shards_prefixes_and_old_names_change_nothing() {
    let expected = loaded(&open(folder_of(&theirs(DType::F32))));
    for file in [
        renamed(|name| format!("state_dict.module.{name}")),
        renamed(|name| name.trim_start_matches("model.").into()),
        renamed(|name| name.replace("ln.weight", "ln.gamma").replace("ln.bias", "ln.beta")),
        renamed(|name| name.replace("model.wte", "lm_head")),
    ] {
        assert_eq!(loaded(&open(folder_of(&file))), expected, "{:?}", file.keys());
    }

    let (folder, all) = (tempdir().unwrap(), theirs(DType::F16));
    let shard_of =
        |name: &str| if name.contains(".h.") { "a.safetensors" } else { "b.safetensors" };
    for shard in ["a.safetensors", "b.safetensors"] {
        let part = all.clone().into_iter().filter(|(name, _)| shard_of(name) == shard);
        write_weights(folder.path().join(shard), &part.collect()).unwrap();
    }
    let index = json!({ "weight_map": Tensors::from_iter(all.keys().map(|name| (name.clone(), shard_of(name)))) });
    let path = folder.path().join("model.safetensors.index.json");
    fs::write(&path, index.to_string()).unwrap();
    assert_eq!(loaded(&open(&folder)), expected);

    fs::write(&path, index.to_string().replace("a.safe", "../a.safe")).unwrap();
    assert_fails(Pretrained::open(&folder), "which is no file of its folder");
    fs::write(&path, index.to_string().replace("a.safe", "c.safe")).unwrap();
    assert_fails(Pretrained::open(&folder), "c.safetensors: No such file");
}

#[test]
fn a_state_dict_of_pytorch_loads() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../crates/firebox-dump/tests/files/checkpoint.pt");
    let stored = firebox::dump::Side::open(&file).unwrap().load("model.value.weight").unwrap();
    let &[outputs, inputs] = stored.shape() else { panic!() };
    let _turn = seeded(0);
    let mut layer =
        BurnModule::new(LinearConfig::new(inputs, outputs).with_bias(false).init(&device()))
            .unwrap();
    Pretrained::open(&file).unwrap().names(&[("", "model.value")]).load_into(&mut layer).unwrap();
    let found = layer.module().weight.val().transpose().into_data();
    assert_eq!(Vec::from_iter(found.iter::<f64>()), stored.to_f64s());
}

#[test]
fn a_missing_weight_is_an_error_unless_it_is_fresh_or_optional() {
    let (start, folder) =
        (tiny().read_weights().unwrap(), folder_of(&renamed(|name| name.replace("head", "heads"))));
    let mut model = tiny();
    let message = "nothing for `head.weight`. Give each its name, or declare it `fresh`. `head.weight` was looked for as `head.weight`; did you mean `heads.weight`?";
    assert_fails(open(&folder).load_into(&mut model), message);
    assert_eq!(model.read_weights().unwrap(), start);

    let source = open(&folder).optional("head|norm").fresh("blocks.1");
    assert_eq!(source.load_into(&mut model).unwrap(), ["heads.weight", "model.h.1.fc.weight"]);
    let now = model.read_weights().unwrap();
    assert_eq!(
        Vec::from_iter(now.keys().filter(|path| now[*path] == start[*path])),
        ["blocks.1.weight", "head.weight"]
    );
    assert_fails(open(&folder).fresh("haed").load_into(&mut model), "did you mean `head`");
}

#[test]
fn a_file_that_does_not_fit_is_refused() {
    let with = |name: &str, shape: [usize; 2]| {
        let mut file = theirs(DType::F32);
        file.insert(
            name.into(),
            HostTensor::new(shape, vec![0.5f32; shape[0] * shape[1]]).unwrap(),
        );
        folder_of(&file)
    };
    let load = |folder: &TempDir| open(folder).load_into(&mut tiny());
    assert_fails(
        load(&with("head.weight", [5, 2])),
        "the file's `head.weight` gives f32[2, 5], but the model's `head.weight` is f32[2, 3]",
    );
    assert_fails(load(&with("lm_head.weight", [3, 2])), "the model ties `tied` to another weight");
    let as_in_burn = with("head.weight", [2, 3]);
    assert_fails(load(&as_in_burn), "declare them all `untransposed`");
    open(&as_in_burn).untransposed("head").load_into(&mut tiny()).unwrap();

    assert_fails(
        Pretrained::open(tempdir().unwrap()),
        "it has no model.safetensors or pytorch_model.bin",
    );
    fs::write(
        as_in_burn.path().join("model.safetensors"),
        "version https://git-lfs.github.com/spec/v1\n",
    )
    .unwrap();
    assert_fails(Pretrained::open(&as_in_burn), "only a pointer of Git LFS");
}

#[test]
fn the_square_weights_of_gpt2_are_not_transposed() {
    let folder = folder_of(&renamed(|name| name.replace("fc", "c_proj")));
    fs::write(folder.path().join("config.json"), r#"{"model_type": "gpt2"}"#).unwrap();
    let source =
        Pretrained::open(&folder).unwrap().names(&[("blocks.*", "model.h.*.c_proj")]).names(NAMES);
    assert_eq!(loaded(&source)["blocks.0.weight"].to_f64s(), [7.0, 8.0, 9.0, 10.0]);
}

#[cfg(feature = "burn021-ndarray")]
#[test]
fn burn_021_loads_and_exports_alike() {
    use burn021::nn::{LayerNormConfig, LinearConfig};
    let device = Default::default();
    let module = (
        LinearConfig::new(2, 3).with_bias(false).init::<burn021::backend::NdArray>(&device),
        LayerNormConfig::new(2).init(&device),
    );
    let (mut model, all) = (firebox::burn021::BurnModule::new(module).unwrap(), theirs(DType::F32));
    let (folder, out) = (folder_of(&all), tempdir().unwrap());
    let source = Pretrained::open(&folder).unwrap().names(&[("0", "head"), ("1", "model.ln")]);
    source.load_into(&mut model).unwrap();
    assert_eq!(
        model.read_weights().unwrap()["0.weight"].to_f64s(),
        [19.0, 21.0, 23.0, 20.0, 22.0, 24.0]
    );
    source.export(&model).write(&out).unwrap();
    let written = firebox::checkpoint::read_weights(out.path().join("model.safetensors")).unwrap();
    assert!(written.len() == 3 && written.iter().all(|(name, tensor)| *tensor == all[name]));
}

#[test]
fn a_misspelt_rule_and_an_export_without_a_load_are_warned_of() {
    let (folder, out) = (folder_of(&theirs(DType::F32)), tempdir().unwrap());
    let warned = |source: Pretrained, loads: bool| {
        let mut model = tiny();
        let (done, warnings) = firebox_tests::warnings::during(|| {
            loads.then(|| source.load_into(&mut model)).transpose()?;
            source.export(&model).write(&out)
        });
        done.map(|()| warnings.join("\n")).unwrap()
    };
    assert_eq!(warned(open(&folder), true), "");
    assert!(warned(open(&folder), false).contains("add `load_into`"));
    assert!(warned(open(&folder).names(&[("haed", "fc")]), true).contains("begins with `haed`"));
}
