//! PNG and JPEG files as arrays of rows, columns and channels, each element from 0 to 1.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbaImage};
use indicial::tensor;
use ndarray::Array3;

/// Reads a picture as red, green, blue and opacity, turned the way that its camera was held.
///
/// # Errors
///
/// If the file cannot be read, or is not a whole PNG or JPEG.
pub fn read(path: &Path) -> Result<Array3<f32>> {
    let decode = || -> Result<_> {
        let reader = ImageReader::new(Cursor::new(fs::read(path)?)).with_guessed_format()?;
        ensure!(reader.format().is_some_and(|f| f.reading_enabled()), "it is not a PNG or a JPEG");
        let mut decoder = reader.into_decoder()?;
        image::Limits::default().reserve(decoder.total_bytes())?;
        let orientation = decoder.orientation()?;
        let mut picture = DynamicImage::from_decoder(decoder)?;
        picture.apply_orientation(orientation);
        let shape = (picture.height() as usize, picture.width() as usize, 4);
        Ok(Array3::from_shape_vec(shape, picture.into_rgba32f().into_raw())?)
    };
    decode().with_context(|| format!("cannot read `{}`", path.display()))
}

/// Fails unless [`write()`] would take the name, so that a mistake shows before the work starts.
///
/// # Errors
///
/// If the name does not end in `.png`.
pub fn check_name(path: &Path) -> Result<()> {
    let is_png = ImageFormat::from_path(path).is_ok_and(|format| format == ImageFormat::Png);
    ensure!(is_png, "cannot write `{}`: its name must end in `.png`", path.display());
    Ok(())
}

/// Writes red, green, blue and, if there is a fourth channel, opacity, as an 8-bit PNG.
///
/// # Errors
///
/// If the name does not end in `.png`, or the file cannot be written.
pub fn write(path: &Path, picture: &Array3<f32>) -> Result<()> {
    check_name(path)?;
    let encode = || -> Result<()> {
        let bytes = tensor!(<c = 4> [y, x, c] = round(255 * pad(picture[y, x, c + 0], 1)) as u8);
        let is_opaque = tensor!([] = all[y, x](bytes[y, x, 3] == 255)).item();
        let [height, width, _] = bytes.shape();
        let rgba = RgbaImage::from_raw(width.try_into()?, height.try_into()?, bytes.to_vec());
        let rgba = DynamicImage::from(rgba.context("it is too large")?);
        let mut png = Cursor::new(Vec::new());
        if is_opaque { rgba.into_rgb8().into() } else { rgba }
            .write_to(&mut png, ImageFormat::Png)?;
        Ok(fs::write(path, png.get_ref())?)
    };
    encode().with_context(|| format!("cannot write `{}`", path.display()))
}
