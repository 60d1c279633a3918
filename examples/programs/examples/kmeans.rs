//! Repaints a picture in a few colours, chosen by k-means. It declares no dims: the data are
//! plain ndarray arrays.
//!
//! ```text
//! cargo run --release --example kmeans -- photo.png --colours 16 --out small.png
//! ```

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use indicatif::{ProgressBar, ProgressIterator};
use indicial::tensor;
use indicial_programs::pictures;
use ndarray::{Array2, Array3, ArrayView2, ArrayView3, s};

/// A photo's palette comes from an even grid of at least this many of its pixels.
const SAMPLES: usize = 1 << 18;
const MOST_ROUNDS: u64 = 50;
/// Far less than a step of an 8-bit channel.
const SETTLED: f32 = 5e-4;

/// Repaints a picture in a few colours, chosen by k-means. Transparency stays as it is.
#[derive(Parser)]
#[command(name = "kmeans")]
struct Arguments {
    /// A PNG or a JPEG; without one, a picture is generated
    picture: Option<PathBuf>,

    /// How many colours to keep
    #[arg(long, default_value_t = 16)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    colours: u16,

    /// The PNG to write
    #[arg(long, value_name = "FILE", default_value = "kmeans.png")]
    out: PathBuf,
}

fn main() -> Result<()> {
    let Arguments { picture, colours, out } = Arguments::parse();
    pictures::check_name(&out)?;
    let mut picture = picture.map_or_else(|| Ok(ripples()), |path| pictures::read(&path))?;
    // A pixel counts for as much as it shows.
    let (mut rgb, weight) = picture.multi_slice_mut((s![.., .., ..3], s![.., .., 3]));

    let step = (weight.len() / SAMPLES).isqrt().max(1);
    let (samples, counts) =
        (rgb.slice(s![..;step, ..;step, ..]), weight.slice(s![..;step, ..;step]));
    let mut palette = first_palette(samples, counts, colours.into());
    for _ in (0..MOST_ROUNDS).progress_with(ProgressBar::new(MOST_ROUNDS)) {
        if recentre(&mut palette, samples, counts) < SETTLED {
            break;
        }
    }

    let chosen = nearest(rgb.view(), &palette);
    let error = tensor! {
        let error = mean[y, x, c](weight[y, x] * square(rgb[y, x, c] - palette[chosen[y, x], c]));
        let shown = mean[y, x](weight[y, x]);
        rgb[y, x, c] = palette[chosen[y, x], c];
        [] = if shown > 0 { 255 * sqrt(error / shown) } else { 0 }
    };
    pictures::write(&out, &picture)?;
    println!("wrote {}, with a typical error of {:.1} in 255", out.display(), error.item());
    Ok(())
}

fn nearest(rgb: ArrayView3<f32>, palette: &Array2<f32>) -> Array2<i64> {
    tensor!([y, x] = argmin[k](sum[c](square(rgb[y, x, c] - palette[k, c])))).into_ndarray()
}

/// Moves each colour to the mean of the pixels that are nearest to it, and gives the longest move.
fn recentre(palette: &mut Array2<f32>, rgb: ArrayView3<f32>, weight: ArrayView2<f32>) -> f32 {
    let chosen = nearest(rgb, palette);
    tensor! {
        <k = {palette.nrows()}, c = 3>
        // Millions of small terms would be lost in a running sum of f32.
        let mut mass[k] = 0 as f64;
        let mut total[k, c] = 0 as f64;
        mass[chosen[y, x]] += weight[y, x] as f64;
        total[chosen[y, x], c] += (weight[y, x] * rgb[y, x, c]) as f64;

        let centre[k, c] = (total[k, c] / mass[k]) as f32;
        let step[k, c] = if mass[k] > 0 { centre[k, c] - palette[k, c] } else { 0 };
        palette[k, c] += step[k, c];
        [] = max[k, c](abs(step[k, c]))
    }
    .item()
}

/// k-means++: draws each colour from the pixels, by their squared distance from those drawn before.
fn first_palette(rgb: ArrayView3<f32>, weight: ArrayView2<f32>, colours: usize) -> Array2<f32> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut palette = Array2::zeros((colours, 3));
    let mut gap = Array2::from_elem(weight.dim(), 3.0_f32);
    for k in 0..colours {
        tensor! {
            let odds[(y, x)] = (weight[y, x] * gap[y, x]) as f64;
            let below[n] = cumsum[n](odds[n]);
            let drawn = argmax[n]((below[n] > {random.f64()} * below[-1]) as u8);
            let colour[c] = rgb[drawn[] / {rgb.dim().1 as i64}, drawn[] % {rgb.dim().1 as i64}, c];
            palette[{k}, c] = colour[c];
            gap[y, x] = min(gap[y, x], sum[c](square(rgb[y, x, c] - colour[c])));
        }
    }
    palette
}

fn ripples() -> Array3<f32> {
    tensor! {
        <y = 480, x = 640, c = 3>
        let radius[y, x] = sqrt(square(x as f32 - 200) + square(y as f32 - 300));
        let wave[y, x, c] = (1 + sin(radius[y, x] / 60 + c as f32 * (2 + x as f32 / 200))) / 2;
        [y, x, channel] = cat[channel](wave[y, x, channel], 1)
    }
    .into_ndarray()
}
