//! The programs, run as a user runs them.

use std::collections::HashSet;
use std::fs;

use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageEncoder, Rgb, RgbImage, Rgba, RgbaImage};
use indicial_run_example::{error, output};
use tempfile::{TempDir, tempdir};

fn path(folder: &TempDir, name: &str) -> String {
    folder.path().join(name).to_str().unwrap().to_owned()
}

fn kmeans(arguments: &[&str]) -> RgbaImage {
    let folder = tempdir().unwrap();
    let out = path(&folder, "out.png");
    output("kmeans", &[arguments, &["--out", &out]].concat());
    image::open(out).unwrap().into_rgba8()
}

fn colours(picture: &RgbaImage) -> usize {
    picture.pixels().collect::<HashSet<_>>().len()
}

/// Three upright stripes, which fade from transparent at the top.
fn stripes() -> DynamicImage {
    let stripes = [[200, 30, 30], [20, 180, 90], [10, 10, 60]];
    let pixel = |x: u32, y: u32| {
        let [r, g, b] = stripes[x as usize / 16];
        Rgba([r, g, b, 17 * y as u8])
    };
    RgbaImage::from_fn(48, 16, pixel).into()
}

#[test]
fn kmeans_paints_a_generated_picture_in_so_many_colours() {
    assert_eq!(colours(&kmeans(&["--colours", "5"])), 5);
}

#[test]
fn kmeans_keeps_a_picture_of_few_colours_in_every_format() {
    let (folder, x) = (tempdir().unwrap(), stripes());
    let formats: [(&str, DynamicImage); 10] = [
        ("rgb.png", x.to_rgb8().into()),
        ("rgba.png", x.to_rgba8().into()),
        ("grey.png", x.to_luma8().into()),
        ("grey alpha.png", x.to_luma_alpha8().into()),
        ("rgb 16.png", x.to_rgb16().into()),
        ("rgba 16.png", x.to_rgba16().into()),
        ("grey 16.png", x.to_luma16().into()),
        ("rgb.jpg", x.to_rgb8().into()),
        ("grey.jpeg", x.to_luma8().into()),
        ("one pixel.png", x.crop_imm(0, 0, 1, 1).to_rgb8().into()),
    ];
    for (name, picture) in formats {
        let file = path(&folder, name);
        picture.save(&file).unwrap();
        let expected = image::open(&file).unwrap().into_rgba8();
        assert_eq!(kmeans(&[&file]), expected, "{name}");
    }
}

#[test]
fn kmeans_takes_the_mean_of_what_shows() {
    let folder = tempdir().unwrap();
    let pixels = vec![10, 0, 100, 255, 30, 0, 200, 255, 255, 255, 255, 0];
    RgbaImage::from_raw(3, 1, pixels).unwrap().save(path(&folder, "in.png")).unwrap();
    let found = kmeans(&[&path(&folder, "in.png"), "--colours", "1"]);
    assert_eq!(*found, [20, 0, 150, 255, 20, 0, 150, 255, 20, 0, 150, 0]);
}

#[test]
fn kmeans_goes_by_content_and_turns_a_photo_upright() {
    let (folder, mut jpeg) = (tempdir().unwrap(), Vec::new());
    let mut encoder = JpegEncoder::new(&mut jpeg);
    // Exif with one entry: the orientation, 0x112, is 6.
    let exif = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    encoder.set_exif_metadata(exif.to_vec()).unwrap();
    encoder.encode_image(&RgbImage::from_pixel(8, 2, Rgb([9, 9, 9]))).unwrap();
    fs::write(path(&folder, "photo.png"), jpeg).unwrap();
    assert_eq!(kmeans(&[&path(&folder, "photo.png")]).dimensions(), (2, 8));
}

#[test]
fn kmeans_names_a_bad_file_and_leaves_the_old_result() {
    let folder = tempdir().unwrap();
    let (file, out) = (&path(&folder, "in.png"), &path(&folder, "out.png"));
    stripes().save(out).unwrap();
    let old = fs::read(out).unwrap();
    for bytes in [None, Some(&b""[..]), Some(b"no picture"), Some(&old[..old.len() / 2])] {
        bytes.inspect(|bytes| fs::write(file, bytes).unwrap());
        assert!(error("kmeans", &[file, "--out", out]).contains(&format!("cannot read `{file}`")));
        assert_eq!(fs::read(out).unwrap(), old);
    }
    assert!(error("kmeans", &["--out", &path(&folder, "out.gif")]).contains("`.png`"));
    assert!(
        error("kmeans", &[out, "--out", &path(&folder, "no/out.png")]).contains("cannot write")
    );
    assert!(error("kmeans", &["--colours", "0"]).contains("--colours"));
}

#[test]
fn heat_spreads_as_its_closed_form_says() {
    let folder = tempdir().unwrap();
    let out = &path(&folder, "heat.png");
    let after = |steps| {
        assert!(
            output("heat", &["--size", "70", "--steps", steps, "--out", out]).contains("closed")
        );
        image::open(out).unwrap().into_rgba8()
    };
    assert_eq!(colours(&after("0")), 2);
    let warm = after("400");
    assert!(warm.dimensions() == (70, 70) && colours(&warm) > 200);
    assert!(warm[(17, 21)][0] > warm[(69, 69)][0]);
}
