use std::fmt;
#[cfg(feature = "tokenizers")]
use std::{path::Path, sync::Arc};

use firebox_core::Result;
#[cfg(feature = "tokenizers")]
use firebox_core::{Context, Error, ensure};

/// Turns text into tokens, for [`DataStream::tokenize`](crate::DataStream::tokenize). Clones are
/// cheap.
///
/// ```
/// let tokenizer = firebox_data::Tokenizer::bytes().with_end(256);
/// assert_eq!((tokenizer.encode("hi")?, tokenizer.vocabulary()), (vec![104, 105, 256], 257));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Tokenizer {
    model: Model,
    /// Without `end`.
    vocabulary: usize,
    end: Option<u32>,
}

#[derive(Clone)]
enum Model {
    Bytes,
    #[cfg(feature = "tokenizers")]
    File {
        tokenizer: Arc<tokenizers::Tokenizer>,
        hash: u64,
    },
}

impl Tokenizer {
    /// Each byte of the text's UTF-8 is a token.
    pub fn bytes() -> Self {
        Self { model: Model::Bytes, vocabulary: 256, end: None }
    }

    /// Reads a `tokenizer.json` of Hugging Face's, or that of a folder. Needs the feature `tokenizers`.
    ///
    /// A document gets only its own tokens: the file's truncation and padding are turned off, and
    /// its template of special tokens is not used.
    ///
    /// # Errors
    ///
    /// If the file is no tokenizer, or has BPE dropout, with which no run would repeat.
    #[cfg(feature = "tokenizers")]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let read = |path: &Path| -> Result<Self> {
            let text = std::fs::read_to_string(path)?;
            let json = text.trim_start_matches('\u{feff}');
            let content: serde_json::Value = serde_json::from_str(json).map_err(Error::new)?;
            ensure!(
                content["model"]["dropout"].as_f64().is_none_or(|dropout| dropout == 0.0),
                "its dropout would give other tokens after a resume; set it to null"
            );
            let tokenizer = tokenizers::from_str(json)?;
            let last = tokenizer.get_vocab(true).map(|(_, token)| token).max();
            // Of the parsed JSON, so that reformatting the file does not refuse a resume.
            let hash = crate::digest::Digest::of(&content)?.hash;
            let model = Model::File { tokenizer: Arc::new(tokenizer), hash };
            Ok(Self { model, vocabulary: last.map_or(0, |last| last as usize + 1), end: None })
        };
        let path = path.as_ref();
        let path = &if path.is_dir() { path.join("tokenizer.json") } else { path.into() };
        read(path).context(|| format!("cannot read the tokenizer {}", path.display()))
    }

    /// Puts `token` at the end of each document. It may be a new one, such as
    /// [`vocabulary`](Self::vocabulary).
    #[must_use]
    pub fn with_end(self, token: u32) -> Self {
        Self { end: Some(token), ..self }
    }

    /// The token that is written `name`, such as `<|endoftext|>`.
    pub fn token(&self, name: &str) -> Option<u32> {
        match &self.model {
            Model::Bytes => name.bytes().next().filter(|_| name.len() == 1).map(u32::from),
            #[cfg(feature = "tokenizers")]
            Model::File { tokenizer, .. } => tokenizer.token_to_id(name),
        }
    }

    /// One more than the highest token: the number of rows that an embedding needs.
    pub fn vocabulary(&self) -> usize {
        self.vocabulary.max(self.end.map_or(0, |end| end as usize + 1))
    }

    /// The tokens of one document.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(match &self.model {
            Model::Bytes => text.bytes().map(u32::from).chain(self.end).collect(),
            #[cfg(feature = "tokenizers")]
            Model::File { tokenizer, .. } => {
                let options = tokenizers::EncodeOptions::no_specials();
                let mut tokens = Vec::new();
                tokenizer.encode_into(text, &options.without_truncation(), &mut tokens)?;
                tokens.into_iter().map(u32::from).chain(self.end).collect()
            }
        })
    }

    /// The tokens of `text` as a pretrained model takes them: within the file's template of special
    /// tokens, such as BERT's `[CLS]` and `[SEP]`, and cut to `max_tokens` with those. The token of
    /// [`with_end`](Self::with_end) is not added.
    ///
    /// # Errors
    ///
    /// If the special tokens leave no room for text within `max_tokens`.
    pub fn encode_input(&self, text: &str, max_tokens: usize) -> Result<Vec<u32>> {
        Ok(match &self.model {
            Model::Bytes => text.bytes().map(u32::from).take(max_tokens).collect(),
            #[cfg(feature = "tokenizers")]
            Model::File { tokenizer, .. } => {
                let specials = tokenizer.get_post_processor().single().n_special();
                ensure!(max_tokens > specials, "{max_tokens} tokens leave no room for any text");
                let mut cut = tokenizers::TruncationParams::default();
                cut.max_length = max_tokens;
                let options = tokenizers::EncodeOptions::default().with_truncation(cut);
                let mut tokens = Vec::new();
                tokenizer.encode_into(text, &options, &mut tokens)?;
                tokens.into_iter().map(u32::from).collect()
            }
        })
    }

    /// For a stream's identity.
    pub(crate) fn describe(&self) -> String {
        let end = self.end.map(|end| format!(" and the end {end}")).unwrap_or_default();
        match &self.model {
            Model::Bytes => format!("bytes{end}"),
            #[cfg(feature = "tokenizers")]
            Model::File { hash, .. } => format!("the tokenizer {hash:016x}{end}"),
        }
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tokenizer").field(&self.describe()).finish()
    }
}
