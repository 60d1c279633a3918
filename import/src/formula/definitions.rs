//! The formulas that a module defines for itself, if it uses them.

#[derive(Clone, Copy, PartialEq)]
pub enum Definition {
    RoundToEven,
    HardSwish,
    LeakyRelu,
    LayerNorm,
    RmsNorm,
    LogShares,
}

impl Definition {
    pub const ALL: [Self; 6] = [
        Self::RoundToEven,
        Self::HardSwish,
        Self::LeakyRelu,
        Self::LayerNorm,
        Self::RmsNorm,
        Self::LogShares,
    ];

    pub fn name(self) -> &'static str {
        ["round_to_even", "hard_swish", "leaky_relu", "layer_norm", "rms_norm", "log_shares"]
            [self as usize]
    }

    pub fn source(self) -> &'static str {
        match self {
            Self::RoundToEven => {
                "\
/// ONNX takes a half to the even neighbour.
fn round_to_even(x) {
    if x - floor(x) == 0.5 { 2 * round(x / 2) } else { round(x) }
}"
            }
            Self::HardSwish => {
                "\
fn hard_swish(x) {
    x * clamp(x * 0.16666666666666666 + 0.5, 0, 1)
}"
            }
            Self::LeakyRelu => {
                "\
fn leaky_relu(x, slope) {
    if x < 0 { slope * x } else { x }
}"
            }
            Self::LayerNorm => {
                "\
fn layer_norm[m](x[m], gain[m], bias[m], epsilon) -> [m] {
    let centred[m] = x[m] - mean[n](x[n]);
    centred[m] * rsqrt(mean[n](square(centred[n])) + epsilon) * gain[m] + bias[m]
}"
            }
            Self::RmsNorm => {
                "\
fn rms_norm[m](x[m], gain[m], epsilon) -> [m] {
    x[m] * rsqrt(mean[n](square(x[n])) + epsilon) * gain[m]
}"
            }
            Self::LogShares => {
                "\
/// A `log_softmax` that leaves the best class out of the sum, and so keeps the digits near 0.
fn log_shares[m](x[m]) -> [m] {
    let best = argmax[n](x[n]);
    let below[m] = x[m] - max[n](x[n]);
    below[m] - ln_1p(sum[n](if n == best { 0 } else { exp(below[n]) }))
}"
            }
        }
    }
}
