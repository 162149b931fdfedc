//! A random BERT in the files of Hugging Face, and a task for it.

use std::fs;
use std::path::Path;

use firebox::checkpoint::write_weights;
use firebox::{HostTensor, Stream, Tensors};
use serde_json::{Map, json};

pub(crate) const WIDTH: usize = 32;
pub(crate) const TOPICS: [(&str, [&str; 4]); 3] = [
    ("food", ["bread", "soup", "salt", "oven"]),
    ("sport, indoor", ["goal", "team", "race", "coach"]),
    ("7", ["court", "judge", "law", "trial"]),
];
const FILLERS: [&str; 6] = ["the", "a", "new", "was", "of", "today"];
const POSITIONS: usize = 12;

/// Writes `model`, `train.csv` and `test.jsonl` into `folder`.
pub(crate) fn write(folder: &Path) {
    let (model, mut random) = (folder.join("model"), Stream::new(0, "tiny bert", [0; 3]));
    fs::create_dir(&model).unwrap();
    let words = TOPICS.iter().flat_map(|(_, words)| *words).chain(FILLERS);
    let words = ["[UNK]", "[CLS]", "[SEP]"].into_iter().chain(words);
    let vocab = Map::from_iter(words.zip(0..).map(|(word, id)| (word.into(), json!(id))));
    let config = json!({
        "model_type": "bert",
        "vocab_size": vocab.len(),
        "hidden_size": WIDTH,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 2 * WIDTH,
        "max_position_embeddings": POSITIONS,
    });
    write_weights(model.join("model.safetensors"), &weights(vocab.len(), &mut random)).unwrap();
    let tokenizer = json!({
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": { "type": "BertPreTokenizer" },
        "post_processor": { "type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2] },
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": vocab,
        },
    });
    fs::write(model.join("config.json"), config.to_string()).unwrap();
    fs::write(model.join("tokenizer.json"), tokenizer.to_string()).unwrap();

    // Some texts are longer than the model's positions.
    let mut row = |row: usize| {
        let (label, topical) = TOPICS[row % TOPICS.len()];
        let word = |place: usize| {
            if place.is_multiple_of(2) {
                topical[random.below(4)]
            } else {
                FILLERS[random.below(6)]
            }
        };
        (Vec::from_iter((0..3 + row % 11).map(word)).join(" "), label)
    };
    let train = (0..240).map(&mut row).map(|(text, label)| format!("{text};\"{label}\"\r\n"));
    fs::write(folder.join("train.csv"), format!("Text;Label\r\n{}", String::from_iter(train)))
        .unwrap();
    let test = (0..45)
        .map(row)
        .map(|(text, label)| format!("{}\n", json!({ "text": text, "label": label })));
    fs::write(folder.join("test.jsonl"), String::from_iter(test)).unwrap();
}

/// Drawn as transformers draws them.
fn weights(words: usize, random: &mut Stream) -> Tensors<HostTensor> {
    let mut tensors = Tensors::new();
    let mut add = |name: &str, rows: usize, columns: usize| {
        let weight = match columns {
            0 => HostTensor::vector(vec![1.0f32; rows]),
            _ => HostTensor::new(
                [rows, columns],
                (0..rows * columns).map(|_| 0.02 * random.normal() as f32).collect(),
            )
            .unwrap(),
        };
        tensors.insert(format!("{name}.weight"), weight);
        if !name.ends_with("_embeddings") {
            tensors.insert(format!("{name}.bias"), vec![0.0f32; rows].into());
        }
    };
    add("embeddings.word_embeddings", words, WIDTH);
    add("embeddings.position_embeddings", POSITIONS, WIDTH);
    add("embeddings.token_type_embeddings", 2, WIDTH);
    add("embeddings.LayerNorm", WIDTH, 0);
    add("pooler.dense", WIDTH, WIDTH);
    for layer in 0..2 {
        for (name, rows, columns) in [
            ("attention.self.query", WIDTH, WIDTH),
            ("attention.self.key", WIDTH, WIDTH),
            ("attention.self.value", WIDTH, WIDTH),
            ("attention.output.dense", WIDTH, WIDTH),
            ("attention.output.LayerNorm", WIDTH, 0),
            ("intermediate.dense", 2 * WIDTH, WIDTH),
            ("output.dense", WIDTH, 2 * WIDTH),
            ("output.LayerNorm", WIDTH, 0),
        ] {
            add(&format!("encoder.layer.{layer}.{name}"), rows, columns);
        }
    }
    tensors
}
