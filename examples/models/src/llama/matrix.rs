//! A matrix in each format: how it is quantised, and how it multiplies.
//!
//! `q8` and `q4` round as llama.cpp's Q8_0 and Q4_0 do. Each block of 32 weights has a scale, and
//! what they multiply is rounded to 8 bits in the same blocks, so that a block's sum is of integers.
//!
//! Their codes lie in *panels* of 32 outputs, four codes of one output beside four of the next. That
//! is how a processor's dot products take them, so no call has to rearrange them.

use std::str::FromStr;

use indicial::{
    Cpu, Device, Dyn, Element, Error, Float, Shape, Tensor, bf16, f16, formula, tensor, try_tensor,
};

/// The weights that share a scale.
pub const BLOCK: usize = 32;
const PANEL: usize = 32;

formula! {
    /// The step that makes the greatest of a block 127.
    fn step_of[r](x[r]) { max[r](abs(x[r])) / 127 }

    fn to_8_bits(x, step) { round(x * if step == 0 { 0 } else { 1 / step }) as i8 }

    /// The step that makes the weight of the greatest size -8, since 4 bits have no 8.
    fn step_of_4_bits[r](w[r]) {
        let most = max[r](w[r]);
        let least = min[r](w[r]);
        (if most > -least { most } else { least }) / -8
    }

    fn to_4_bits(w, step) { min((w * (if step == 0 { 0 } else { 1 / step }) + 8.5) as u8, 15) }

    /// The low or the high `half` of a byte.
    fn from_4_bits(byte, half) { (byte >> 4 * half & 15) as i32 - 8 }

    fn dot_of_blocks[g, q, r](w[g, q, r], scale[g], x[g, q, r], step[g]) {
        sum[g](scale[g] as f32 * step[g] * (w[g, q, r] as i32 * x[g, q, r] as i32) as f32)
    }

    fn dot_of_4_bit_blocks[g, h, q, r](w[g, q, r], scale[g], x[g, h, q, r], step[g]) {
        let dot[g] = sum[h, q, r](from_4_bits!(w[g, q, r], h) * x[g, h, q, r] as i32);
        sum[g](scale[g] as f32 * step[g] * dot[g] as f32)
    }
}

/// How a model holds its matrices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// 32 bits for each weight.
    F32,
    /// 16 bits. What the weights multiply is rounded to the same.
    Bf16,
    /// 8.5 bits.
    Q8,
    /// 4.5 bits. The matrix that scores the tokens stays in `Q8`, since it suffers most.
    Q4,
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "f32" => Ok(Self::F32),
            "bf16" => Ok(Self::Bf16),
            "q8" => Ok(Self::Q8),
            "q4" => Ok(Self::Q4),
            _ => Err("it must be f32, bf16, q8 or q4"),
        }
    }
}

pub type Rows<T, D> = Tensor<(Dyn, Dyn), T, D>;

/// It has a row for each output.
pub enum Matrix<D> {
    F32(Rows<f32, D>),
    Bf16(Rows<bf16, D>),
    Q8(Panels<i8, D>),
    /// The low halves of a block's bytes are its first 16 weights.
    Q4(Panels<u8, D>),
}

pub struct Panels<T, D> {
    /// By panel, block, group of four, output and place in the group.
    codes: Tensor<(Dyn, Dyn, Dyn, Dyn, Dyn), T, D>,
    scale: Tensor<(Dyn, Dyn, Dyn), f16, D>,
    /// Any after these are 0, and only fill the last panel.
    outputs: usize,
}

impl<T: Element, D: Device> Panels<T, D> {
    /// From codes and steps that are by output and block.
    fn new(
        codes: &Tensor<(Dyn, Dyn, Dyn), T>,
        step: &Rows<f32, Cpu>,
        device: &D,
    ) -> Result<Self, Error> {
        let (outputs, zero) = (step.shape()[0], T::default());
        let (codes, scale) = try_tensor! {
            <p = {outputs.div_ceil(PANEL)}, o = {PANEL}, q = {codes.shape()[2] / 4}, r = {4}>
            let panels[p, g, q, o, r] = pad(codes[{PANEL} * p + o, g, 4 * q + r], zero);
            let scale[p, g, o] = pad(step[{PANEL} * p + o, g], 0) as f16;
            (panels, scale)
        }?;
        Ok(Self { codes: moved(codes, device)?, scale: moved(scale, device)?, outputs })
    }

    fn without_filling(&self, y: Rows<f32, D>) -> Rows<f32, D> {
        if y.shape()[1] == self.outputs {
            y
        } else {
            tensor!(<o = {self.outputs}> [t, o] = y[t, o + 0])
        }
    }
}

impl<D: Device> Matrix<D> {
    /// `w` is dropped as soon as it can be, since it may be the largest thing in memory.
    pub fn new<T: Float>(w: Rows<T, Cpu>, format: Format, device: &D) -> Result<Self, Error> {
        Ok(match format {
            Format::F32 => Self::F32(moved(try_tensor!([o, i] = w[o, i] as f32)?, device)?),
            Format::Bf16 => Self::Bf16(moved(try_tensor!([o, i] = w[o, i] as bf16)?, device)?),
            Format::Q8 => {
                let (codes, step) = try_tensor! {
                    <r = {BLOCK}>
                    let step[o, g] = step_of![r](w[o, (g, r)] as f32);
                    let codes[o, g, r] = to_8_bits!(w[o, (g, r)] as f32, step[o, g]);
                    (codes, step)
                }?;
                drop(w);
                Self::Q8(Panels::new(&codes, &step, device)?)
            }
            Format::Q4 => {
                let (codes, step) = try_tensor! {
                    <r = {BLOCK}, h = 2, s = {BLOCK / 2}>
                    let step[o, g] = step_of_4_bits![r](w[o, (g, r)] as f32);
                    let codes[o, g, s] = sum[h](to_4_bits!(w[o, (g, h, s)] as f32, step[o, g]) << 4 * h);
                    (codes, step)
                }?;
                drop(w);
                Self::Q4(Panels::new(&codes, &step, device)?)
            }
        })
    }

    /// Each row of `x` times each of its own.
    pub fn times(&self, x: &Rows<f32, D>) -> Rows<f32, D> {
        match self {
            Self::F32(w) => tensor!([t, o] = x[t, i] * w[o, i]),
            Self::Bf16(w) => {
                let x = tensor!([t, i] = x[t, i] as bf16);
                tensor!([t, o] = x[t, i] as f32 * w[o, i] as f32)
            }
            Self::Q8(w) => {
                let (x, step) = in_blocks(x);
                w.without_filling(tensor! {
                    [t, (p, o)] = dot_of_blocks![g, q, r](
                        w.codes[p, g, q, o, r], w.scale[p, g, o], x[t, (g, q, r)], step[t, g]
                    )
                })
            }
            Self::Q4(w) => {
                let (x, step) = in_blocks(x);
                w.without_filling(tensor! {
                    <h = 2>
                    [t, (p, o)] = dot_of_4_bit_blocks![g, h, q, r](
                        w.codes[p, g, q, o, r], w.scale[p, g, o], x[t, (g, h, q, r)], step[t, g]
                    )
                })
            }
        }
    }

    /// Some of its rows, as an embedding is looked up.
    pub fn rows(&self, ids: &[u32]) -> Result<Rows<f32, D>, Error> {
        // An id in the filling of the last panel is as far off the axis as any other.
        let places = |outputs: usize| -> [Vec<usize>; 2] {
            let ids = ids
                .iter()
                .map(|&id| if (id as usize) < outputs { id as usize } else { id as usize + PANEL });
            [ids.clone().map(|id| id / PANEL).collect(), ids.map(|id| id % PANEL).collect()]
        };
        match self {
            Self::F32(w) => try_tensor!([t, i] = w[ids[t], i]),
            Self::Bf16(w) => try_tensor!([t, i] = w[ids[t], i] as f32),
            Self::Q8(Panels { codes, scale, outputs }) => {
                let [p, o] = places(*outputs);
                try_tensor!([t, (g, q, r)] = codes[p[t], g, q, o[t], r] as f32 * scale[p[t], g, o[t]] as f32)
            }
            Self::Q4(Panels { codes, scale, outputs }) => {
                let [p, o] = places(*outputs);
                try_tensor! {
                    <h = 2>
                    [t, (g, h, q, r)] = from_4_bits!(codes[p[t], g, q, o[t], r], h) as f32 * scale[p[t], g, o[t]] as f32
                }
            }
        }
    }
}

/// The rows in 8 bits, and the step of each block.
fn in_blocks<D: Device>(x: &Rows<f32, D>) -> (Rows<i8, D>, Rows<f32, D>) {
    tensor! {
        <r = {BLOCK}>
        let step[t, g] = step_of![r](x[t, (g, r)]);
        let codes[t, (g, r)] = to_8_bits!(x[t, (g, r)], step[t, g]);
        (codes, step)
    }
}

/// With no copy if the device is the CPU.
fn moved<S: Shape, T: Element, D: Device>(
    tensor: Tensor<S, T>,
    device: &D,
) -> Result<Tensor<S, T, D>, Error> {
    let mut own = Some(tensor);
    match (&mut own as &mut dyn std::any::Any).downcast_mut::<Option<Tensor<S, T, D>>>() {
        Some(same) => Ok(same.take().expect("it was just put there")),
        None => own.expect("it was just put there").try_to_device(device),
    }
}
