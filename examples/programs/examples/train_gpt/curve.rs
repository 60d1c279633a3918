//! A chart of the loss against the step.

use indicial::tensor;
use ndarray::{Array2, Array3, s};

const HEIGHT: usize = 300;
const WIDTH: usize = 600;
const MARGIN: usize = 50;
const INK: [f32; 3] = [0.1, 0.35, 0.7];

/// Five rows of three dots, with an octal digit for each row.
const DIGITS: [u16; 10] =
    [0o75557, 0o26227, 0o71747, 0o71717, 0o55711, 0o74717, 0o74757, 0o71111, 0o75757, 0o75717];

/// Rows, columns and colours. The loss goes up from 0, with a line at each whole number.
pub fn chart(losses: &[f32]) -> Array3<f32> {
    let top = losses.iter().fold(1.0, |top, loss| loss.ceil().min(20.0).max(top));
    let mut paper = Array2::<f32>::ones([HEIGHT + 2 * MARGIN, WIDTH + 2 * MARGIN]);
    for loss in 0..=top as usize {
        let y = MARGIN + HEIGHT - HEIGHT * loss / top as usize;
        paper.slice_mut(s![y, MARGIN..MARGIN + WIDTH]).fill(if loss == 0 { 0.0 } else { 0.85 });
        print(&mut paper, loss, [y, MARGIN / 2]);
    }
    for quarter in 0..=4 {
        print(
            &mut paper,
            losses.len() * quarter / 4,
            [MARGIN + HEIGHT + 16, MARGIN + WIDTH * quarter / 4],
        );
    }

    let mut line = Array2::from_elem(paper.dim(), false);
    let row = |loss: f32| MARGIN + (HEIGHT as f32 * (1.0 - loss.min(top) / top)) as usize;
    for x in 0..WIDTH {
        // Each column reaches the first step of the next, which joins them.
        let [first, last] = [x, x + 1].map(|x| x * (losses.len() - 1) / WIDTH);
        let rows = || losses[first..=last].iter().map(|&loss| row(loss));
        let (least, most) = (rows().fold(usize::MAX, usize::min), rows().fold(0, usize::max));
        line.slice_mut(s![least..most + 2, MARGIN + x]).fill(true);
    }
    tensor!([y, x, c] = if line[y, x] { INK[c] } else { paper[y, x] }).into_ndarray()
}

fn print(paper: &mut Array2<f32>, number: usize, [y, x]: [usize; 2]) {
    let text = number.to_string();
    for (n, digit) in text.bytes().enumerate() {
        for dot in (0..15).filter(|dot| DIGITS[usize::from(digit - b'0')] >> (14 - dot) & 1 == 1) {
            let (y, x) = (y - 5 + dot / 3 * 2, x + 8 * n - 4 * text.len() + dot % 3 * 2);
            paper.slice_mut(s![y..y + 2, x..x + 2]).fill(0.2);
        }
    }
}
