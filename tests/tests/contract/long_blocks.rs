//! Blocks with hundreds of terms or parts, and those whose temporaries would not fit in memory.

use indicial::{Dyn, Tensor, explain, tensor};
use ndarray::Array2;

use crate::support::*;

/// Calls a macro with the numbers 0 to 249.
macro_rules! with_250 {
    ($then:ident) => {
        $then!(
            0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28
            29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53
            54 55 56 57 58 59 60 61 62 63 64 65 66 67 68 69 70 71 72 73 74 75 76 77 78
            79 80 81 82 83 84 85 86 87 88 89 90 91 92 93 94 95 96 97 98 99 100 101 102
            103 104 105 106 107 108 109 110 111 112 113 114 115 116 117 118 119 120 121
            122 123 124 125 126 127 128 129 130 131 132 133 134 135 136 137 138 139 140
            141 142 143 144 145 146 147 148 149 150 151 152 153 154 155 156 157 158 159
            160 161 162 163 164 165 166 167 168 169 170 171 172 173 174 175 176 177 178
            179 180 181 182 183 184 185 186 187 188 189 190 191 192 193 194 195 196 197
            198 199 200 201 202 203 204 205 206 207 208 209 210 211 212 213 214 215 216
            217 218 219 220 221 222 223 224 225 226 227 228 229 230 231 232 233 234 235
            236 237 238 239 240 241 242 243 244 245 246 247 248 249
        )
    };
}

fn on_a_small_stack<R: Send>(run: impl FnOnce() -> R + Send) -> R {
    let builder = std::thread::Builder::new().stack_size(128 << 10);
    std::thread::scope(|scope| builder.spawn_scoped(scope, run).unwrap().join().unwrap())
}

fn numbered() -> Array2<f32> {
    Array2::from_shape_fn([250, 40], |(n, j)| (40 * n + j) as f32)
}

#[test]
fn a_sum_of_250_terms_runs_on_a_small_stack() {
    let x = numbered();
    macro_rules! total {
        ($($n:literal)*) => { tensor!([j] = 0 $(+ x[$n, j])*) };
    }
    assert_eq!(on_a_small_stack(|| with_250!(total)).into_ndarray(), x.sum_axis(ndarray::Axis(0)));
}

#[test]
fn a_write_of_125_scaled_terms_runs_on_a_small_stack() {
    let (x, half, mut y) = (numbered(), 0.5, vec![0.0_f32; 40]);
    macro_rules! total {
        ($($even:literal $odd:literal)*) => { tensor!(y[j] = 0 $(+ half * x[$odd, j])*) };
    }
    on_a_small_stack(|| with_250!(total));
    assert_eq!(y, (x.slice(ndarray::s![1..;2, ..]).sum_axis(ndarray::Axis(0)) / 2.0).to_vec());
}

#[test]
fn a_cat_of_250_parts_is_one_kernel_of_copies_on_a_small_stack() {
    let x = numbered();
    macro_rules! joined {
        ($($n:literal)*) => { (tensor!([j] = cat[j]($(x[$n, j]),*)), explain!([j] = cat[j]($(x[$n, j]),*))) };
    }
    let (whole, plan) = on_a_small_stack(|| with_250!(joined));
    assert_eq!(whole.to_vec(), x.as_slice().unwrap());
    assert!(plan.kernels() == 1 && plan.to_string().contains("; copy)"), "{plan}");
}

#[test]
fn everyday_blocks_plan_and_run_on_a_small_stack() {
    let x = Matrix::<f32>::ones([96, 96]);
    let (nested, attended) = on_a_small_stack(|| {
        let nested = tensor!([i, j] = abs(-abs(-abs(-abs(-abs(-x[j, i]))))));
        (nested, tensor!([i, d] = softmax[j](x[i, e] * x[j, e]) * x[j, d]))
    });
    assert_eq!(nested.to_vec(), x.to_vec());
    assert_near(&attended.to_vec(), &vec![1.0; 96 * 96], 1e-5);
}

#[test]
fn attention_into_a_target_has_no_cliff_in_its_scratch() {
    for shape in [[8, 4096, 64], [8, 4097, 64], [32, 8192, 128], [8, 20000, 64]] {
        let [q, k, v, mut out] = [(); 4].map(|()| Tensor::<(Dyn, Dyn, Dyn)>::zeros(shape));
        let plan = in_pool(
            2,
            || explain!(out[h, i, d] = softmax[j](q[h, i, e] * k[h, j, e] / 8) * v[h, j, d]),
        );
        assert!(plan.scratch_bytes() <= 2 * 16_000_000, "{plan}");
    }
}

/// Each row of the scores is even, so the gradients have a closed form.
#[test]
fn one_long_head_trains_in_slices() {
    const LENGTH: usize = 3000;
    let [mut q, mut k] = [(); 2].map(|()| Matrix::<f32>::zeros([LENGTH, 8]));
    let mut v = Matrix::<f32>::from_fn([LENGTH, 8], |[j, d]| (j % 2 + d) as f32);
    macro_rules! step {
        ($run:ident) => {
            $run! {
                let loss = sum[i, d](square(softmax[j](q[i, e] * k[j, e]) * v[j, d])) / 2;
                q[i, e] -= grad(loss, q)[i, e];
                k[j, e] -= grad(loss, k)[j, e];
                v[j, d] -= grad(loss, v)[j, d];
            }
        };
    }
    let plan = in_pool(2, || step!(explain));
    assert!(
        plan.scratch_bytes() <= 2 * 16_000_000 && plan.to_string().contains("slices"),
        "{plan}"
    );
    in_pool(2, || step!(tensor));
    let wanted: Vec<f64> = (0..8 * LENGTH).map(|n| (n / 8 % 2) as f64 - 0.5).collect();
    assert_near(&v.to_vec(), &wanted, 1e-3);
    assert!(q.to_vec().iter().chain(&k.to_vec()).all(|&value| value == 0.0));
}

#[test]
fn a_search_is_one_pass() {
    let x = Matrix::<f32>::zeros([512, 512]);
    for plan in [explain!([i] = argmax[j](x[i, j])), explain!([j] = argmin[i](abs(x[i, j])))] {
        assert_eq!(plan.to_string().matches("over [512, 512]").count(), 1, "{plan}");
    }
}

#[test]
fn a_search_finds_the_first_extreme_or_nan_in_any_layout_and_at_any_length() {
    fn first_greatest(line: impl Iterator<Item = impl Into<f64>>) -> i64 {
        let line = line.map(Into::into);
        let better = |best: (usize, f64), own: (usize, f64)| {
            !best.1.is_nan() && (own.1.is_nan() || own.1 > best.1)
        };
        line.enumerate().reduce(|best, own| if better(best, own) { own } else { best }).unwrap().0
            as i64
    }
    let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0];
    let mut random = fastrand::Rng::with_seed(1);
    each!(T in [f32, f64] {
        for shape in [[37, 5], [9, 67], [70, 1000], [3000, 70], [3, 200_003]] {
            let mut x = Array2::from_shape_simple_fn(shape, || random.i32(-50..0) as T);
            x.row_mut(0).fill(T::NEG_INFINITY);
            for _ in 0..shape[0] + shape[1] / 1000 {
                x[[random.usize(1..shape[0]), random.usize(..shape[1])]] = special[random.usize(..5)] as T;
            }
            for x in [x.view(), x.t()] {
                let wanted: Vec<_> = x.rows().into_iter().map(|row| first_greatest(row.iter().copied())).collect();
                assert_eq!(tensor!([i] = argmax[j](x[i, j])).to_vec(), wanted, "{shape:?}");
                assert_eq!(tensor!([i] = argmin[j](-x[i, j])).to_vec(), wanted, "{shape:?}");
            }
        }
    });
}
