use std::fmt;

use firebox_core::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// A picture with one byte for each channel of each pixel.
///
/// ```
/// use firebox_loggers::Image;
///
/// let red_and_blue = Image::new(2, 1, 3, vec![255, 0, 0, 0, 0, 255])?;
/// assert!(red_and_blue.to_png()?.starts_with(b"\x89PNG"));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    width: u32,
    height: u32,
    channels: u8,
    pixels: Vec<u8>,
}

impl Image {
    /// An image from its rows, top first, with the channels of a pixel side by side.
    ///
    /// Fails unless there are 1 (grey), 3 (RGB) or 4 (RGBA) channels and `pixels` fills the size.
    pub fn new(width: u32, height: u32, channels: u8, pixels: Vec<u8>) -> Result<Self> {
        ensure!(matches!(channels, 1 | 3 | 4), "an image has 1, 3 or 4 channels, not {channels}");
        ensure!(width > 0 && height > 0, "an image of {width} x {height} pixels is empty");
        let needed = u128::from(width) * u128::from(height) * u128::from(channels);
        ensure!(
            needed == pixels.len() as u128,
            "an image of {width} x {height} x {channels} takes {needed} bytes, not {}",
            pixels.len()
        );
        Ok(Self { width, height, channels, pixels })
    }

    /// The number of columns.
    pub fn width(&self) -> u32 {
        self.width
    }

    /// The number of rows.
    pub fn height(&self) -> u32 {
        self.height
    }

    /// 1 for grey, 3 for RGB and 4 for RGBA.
    pub fn channels(&self) -> u8 {
        self.channels
    }

    /// The bytes that the image was made from.
    pub fn pixels(&self) -> &[u8] {
        &self.pixels
    }

    /// The contents of a PNG file.
    pub fn to_png(&self) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, self.width, self.height);
        encoder.set_color(match self.channels {
            1 => png::ColorType::Grayscale,
            3 => png::ColorType::Rgb,
            _ => png::ColorType::Rgba,
        });
        let written = encoder.write_header().and_then(|mut writer| {
            writer.write_image_data(&self.pixels)?;
            writer.finish()
        });
        written.context(|| "cannot encode an image")?;
        Ok(file)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({} x {} x {})", self.width, self.height, self.channels)
    }
}
