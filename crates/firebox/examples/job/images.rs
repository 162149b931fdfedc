//! The two data sets, read into memory.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use firebox::data::TableFormat;
use firebox::{Context, Error, Result, bail, ensure};
use flate2::read::GzDecoder;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{DataSet, Options};

pub const CLASSES: usize = 10;

const DIGITS: &[u8] = include_bytes!("../data/digits.csv.gz");
const FASHION_DIR: &str = "/usr/share/datasets/fashion-mnist";
/// Fashion-MNIST's largest file takes 47 MB.
const MOST_FILE_BYTES: u64 = 256 << 20;

/// A square grey image with its class.
#[derive(Clone, Debug)]
pub struct Image {
    /// Row by row, from 0 to 255.
    pub pixels: Arc<[u8]>,
    pub label: u8,
}

#[derive(Debug)]
pub struct Images {
    pub train: Vec<Image>,
    pub test: Vec<Image>,
    /// The width and height of each image.
    pub side: usize,
    /// Tells these images from others, so that a checkpoint is not resumed on those.
    pub fingerprint: String,
}

impl Images {
    pub fn load(options: &Options) -> Result<Self> {
        let dir = options.data_dir.as_deref();
        let (loaded, side, remedy) = match options.data {
            DataSet::Digits => (digits(dir), 8, "leave out --data-dir to use the shipped digits"),
            DataSet::FashionMnist => (
                fashion_mnist(dir.unwrap_or(FASHION_DIR.as_ref())),
                28,
                "get Fashion-MNIST with `apt install dataset-fashion-mnist`, or give the folder of \
                 its four intact files with --data-dir",
            ),
        };
        let (train, test) = match loaded {
            Ok(split) => split,
            Err(error) => bail!("{error}; {remedy}"),
        };
        let parts = train.iter().flat_map(|x| [&x.pixels[..], std::slice::from_ref(&x.label)]);
        let fingerprint = sha256(parts)[..12].to_owned();
        Ok(Self { train, test, side, fingerprint })
    }
}

/// The pixels of a batch from 0 to 1, and its labels.
pub fn stack(images: &[Image]) -> (Vec<f32>, Vec<i32>) {
    let mut pixels = Vec::with_capacity(images.iter().map(|image| image.pixels.len()).sum());
    for image in images {
        pixels.extend(image.pixels.iter().map(|&pixel| f32::from(pixel) / 255.0));
    }
    (pixels, images.iter().map(|image| i32::from(image.label)).collect())
}

/// Every fifth digit is held out.
fn digits(dir: Option<&Path>) -> Result<(Vec<Image>, Vec<Image>)> {
    let parse = |bytes: Vec<u8>| {
        let table = TableFormat::new().without_header().parse::<Digit>(&bytes)?;
        let images = table.rows();
        ensure!(images.len() >= 5, "it holds only {} digits", images.len());
        let part = |is_held_out| {
            let chosen = images.iter().enumerate().filter(|(i, _)| (i % 5 == 4) == is_held_out);
            chosen.map(|(_, Digit(image))| image.clone()).collect()
        };
        Ok((part(false), part(true)))
    };
    match dir {
        Some(dir) => read(dir, "digits.csv", parse),
        None => parse(unzip(DIGITS)?),
    }
}

/// A row of `digits.csv`: 64 pixels from 0 to 16, and then the label.
#[derive(Deserialize)]
#[serde(try_from = "Vec<u8>")]
struct Digit(Image);

impl TryFrom<Vec<u8>> for Digit {
    type Error = Error;

    fn try_from(numbers: Vec<u8>) -> Result<Self> {
        let count = numbers.len();
        ensure!(count == 65, "expected 64 pixels and a label, found {count} numbers");
        let (pixels, label) = (&numbers[..64], numbers[64]);
        if let Some(place) = pixels.iter().position(|&pixel| pixel > 16) {
            bail!("the pixel in column {} is above 16", place + 1);
        }
        ensure!(usize::from(label) < CLASSES, "the label {label} is no digit");
        let pixels = pixels.iter().map(|&pixel| (u16::from(pixel) * 255 / 16) as u8).collect();
        Ok(Self(Image { pixels, label }))
    }
}

fn fashion_mnist(dir: &Path) -> Result<(Vec<Image>, Vec<Image>)> {
    let part = |name: &str| {
        let pixels = read(dir, &format!("{name}-images-idx3-ubyte"), |file| idx(file, &[28, 28]))?;
        let images = pixels.chunks_exact(28 * 28);
        read(dir, &format!("{name}-labels-idx1-ubyte"), |file| {
            let labels = idx(file, &[])?;
            let (count, expected) = (labels.len(), images.len());
            ensure!(count == expected, "it has {count} labels for {expected} images");
            ensure!(labels.iter().all(|&label| usize::from(label) < CLASSES), "a label is above 9");
            Ok(images.zip(labels).map(|(x, label)| Image { pixels: x.into(), label }).collect())
        })
    };
    Ok((part("train")?, part("t10k")?))
}

/// The bytes of an IDX file whose items have the shape `item`.
fn idx(mut file: Vec<u8>, item: &[u32]) -> Result<Vec<u8>> {
    let words = file.as_chunks().0.iter().map(|&word| u32::from_be_bytes(word));
    let header = Vec::from_iter(words.take(2 + item.len()));
    let count = match header[..] {
        [magic, count, ref shape @ ..] if magic == 0x801 + item.len() as u32 && shape == item => {
            count
        }
        _ => bail!("it is no IDX file of bytes whose items have the shape {item:?}"),
    };
    file.drain(..4 * header.len());
    let expected = u64::from(count) * u64::from(item.iter().product::<u32>());
    ensure!(count > 0, "it is empty");
    ensure!(file.len() as u64 == expected, "it has {} of {expected} bytes", file.len());
    Ok(file)
}

/// Parses `dir/name.gz`, or else `dir/name`.
fn read<T>(dir: &Path, name: &str, parse: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<T> {
    let (zipped, plain) = (dir.join(format!("{name}.gz")), dir.join(name));
    let is_plain = plain.exists() && !zipped.exists();
    let path = if is_plain { plain } else { zipped };
    let file = fs::File::open(&path).context(|| format!("cannot open {}", path.display()))?;
    let bytes = if is_plain { read_all(file) } else { unzip(file) };
    bytes.and_then(parse).context(|| format!("{} is damaged", path.display()))
}

fn unzip(zipped: impl Read) -> Result<Vec<u8>> {
    read_all(GzDecoder::new(zipped))
}

fn read_all(file: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MOST_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MOST_FILE_BYTES, "it holds more than {MOST_FILE_BYTES} bytes");
    Ok(bytes)
}

fn sha256<'a>(parts: impl Iterator<Item = &'a [u8]>) -> String {
    let digest = parts.fold(Sha256::new(), Sha256::chain_update).finalize();
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}
