//! The tour's computations in plain ndarray.

use ndarray::{Array2, Array3, ArrayView1, ArrayView2, ArrayView3, Zip, s};

/// `relu(x w + bias)`.
pub fn dense(x: ArrayView2<f32>, w: ArrayView2<f32>, bias: ArrayView1<f32>) -> Array2<f32> {
    (x.dot(&w) + bias).mapv_into(|y| y.max(0.0))
}

/// Causal attention over `[head, token, feature]`.
pub fn attention(q: ArrayView3<f32>, k: ArrayView3<f32>, v: ArrayView3<f32>) -> Array3<f32> {
    let scale = (q.dim().2 as f32).sqrt().recip();
    let mut heads = Array3::zeros(q.dim());
    for (h, mut head) in heads.outer_iter_mut().enumerate() {
        let at = s![h, .., ..];
        let mut p = q.slice(at).dot(&k.slice(at).t());
        for (i, mut row) in p.outer_iter_mut().enumerate() {
            row.slice_mut(s![i + 1..]).fill(0.0);
            let mut past = row.slice_mut(s![..=i]);
            let largest = past.fold(f32::NEG_INFINITY, |a, &b| a.max(b));
            past.mapv_inplace(|score| ((score - largest) * scale).exp());
            past /= past.sum();
        }
        head.assign(&p.dot(&v.slice(at)));
    }
    heads
}

/// Moves each centre to the mean of the points that are nearest to it.
pub fn k_means_step(points: ArrayView2<f32>, centres: ArrayView2<f32>) -> Array2<f32> {
    let mut totals = Array2::zeros(centres.dim());
    let mut counts = Array2::<f32>::zeros((centres.nrows(), 1));
    for point in points.rows() {
        let distances = centres.outer_iter().map(|centre| {
            Zip::from(point).and(centre).fold(0.0, |sum, x, c| sum + (x - c) * (x - c))
        });
        if let Some((nearest, _)) = distances.enumerate().min_by(|a, b| f32::total_cmp(&a.1, &b.1))
        {
            totals.row_mut(nearest).scaled_add(1.0, &point);
            counts[[nearest, 0]] += 1.0;
        }
    }
    totals / counts.mapv_into(|count| count.max(1.0))
}

/// The five-point Laplacian of the grid's interior.
#[allow(clippy::reversed_empty_ranges, reason = "in `s!`, -1 counts from the end")]
pub fn laplacian(u: ArrayView2<f32>) -> Array2<f32> {
    let mut result = Array2::zeros(u.dim());
    Zip::from(u.slice(s![..-2, 1..-1]))
        .and(u.slice(s![2.., 1..-1]))
        .and(u.slice(s![1..-1, ..-2]))
        .and(u.slice(s![1..-1, 2..]))
        .and(u.slice(s![1..-1, 1..-1]))
        .map_assign_into(result.slice_mut(s![1..-1, 1..-1]), |up, down, left, right, centre| {
            up + down + left + right - 4.0 * centre
        });
    result
}
