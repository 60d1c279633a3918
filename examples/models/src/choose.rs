//! Ways to pick a token, given its scores.

use std::num::NonZeroUsize;

use indicial::{Device, Dim, Tensor, tensor};

/// The likeliest token.
pub fn greedy<Vocab: Dim, D: Device>(logits: &Tensor<(Vocab,), f32, D>) -> u32 {
    tensor!([] = argmax[v](logits[v]) as u32).item()
}

/// Draws one of the `k` likeliest tokens, given a `uniform` random number in `0..1`.
///
/// A positive `temperature` divides the scores: above 1 it evens the odds.
pub fn top_k<Vocab: Dim, D: Device>(
    logits: &Tensor<(Vocab,), f32, D>,
    k: NonZeroUsize,
    temperature: f32,
    uniform: f32,
) -> u32 {
    tensor! {
        <rank = {k.get().min(logits.shape()[0])}>
        let order[rank] = argtop[v -> rank](logits[v]);
        let top[rank] = logits[order[rank]];
        let below[rank] = cumsum[rank](exp((top[rank] - top[0]) / temperature));
        let drawn = argmax[rank]((below[rank] >= uniform * below[-1]) as u8);
        [] = order[drawn[]] as u32
    }
    .item()
}
