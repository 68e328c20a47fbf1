use anyhow::{Context, Result};
use std::path::Path;

/// Writes a PNG with a pixel for each value, coloured from the least to the greatest. The rows, of
/// `width` values each, go from the top down.
pub fn write_picture(path: &Path, width: usize, values: &[f64]) -> Result<()> {
    let least = values.iter().copied().fold(f64::INFINITY, f64::min);
    let range = values.iter().map(|value| value - least).fold(f64::MIN_POSITIVE, f64::max);
    let colour =
        |value: &f64| colorous::VIRIDIS.eval_continuous((value - least) / range).as_array();
    let mut file = Vec::new();
    let mut encoder =
        png::Encoder::new(&mut file, width.try_into()?, (values.len() / width).try_into()?);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&Vec::from_iter(values.iter().flat_map(colour)))?;
    writer.finish()?;
    std::fs::write(path, file).with_context(|| format!("could not write {}", path.display()))
}
