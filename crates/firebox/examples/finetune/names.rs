/// The beginning of each path in our model, and of its name in `BertForSequenceClassification`.
pub(crate) const NAMES: &[(&str, &str)] = &[
    ("body.words", "bert.embeddings.word_embeddings"),
    ("body.positions", "bert.embeddings.position_embeddings"),
    ("body.segments", "bert.embeddings.token_type_embeddings"),
    ("body.norm", "bert.embeddings.LayerNorm"),
    ("body.layers.*.mha.output", "bert.encoder.layer.*.attention.output.dense"),
    ("body.layers.*.mha", "bert.encoder.layer.*.attention.self"),
    ("body.layers.*.norm_1", "bert.encoder.layer.*.attention.output.LayerNorm"),
    ("body.layers.*.pwff.linear_inner", "bert.encoder.layer.*.intermediate.dense"),
    ("body.layers.*.pwff.linear_outer", "bert.encoder.layer.*.output.dense"),
    ("body.layers.*.norm_2", "bert.encoder.layer.*.output.LayerNorm"),
    ("body.pooler", "bert.pooler.dense"),
    ("head", "classifier"),
];
