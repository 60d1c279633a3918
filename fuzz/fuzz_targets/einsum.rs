//! Any equation must give a result or an error. The first bytes choose the operands' shapes.
//!
//! ```sh
//! cargo +nightly fuzz run -s none einsum -- -max_len=40 -max_total_time=90
//! ```

#![no_main]

use ndarray::ArrayD;

libfuzzer_sys::fuzz_target!(|input: (Vec<u8>, &str)| {
    let (shapes, equation) = input;
    let sizes = |&bits: &u8| {
        (1..=bits % 4).map(|axis| usize::from(bits >> (2 * axis) & 3)).collect::<Vec<_>>()
    };
    let arrays: Vec<_> =
        shapes.iter().take(4).map(|bits| ArrayD::<i32>::ones(sizes(bits))).collect();
    if let Ok(result) =
        indicial::einsum(equation, &arrays.iter().map(|own| own.view()).collect::<Vec<_>>())
    {
        // Each element is the number of terms in its sum.
        assert!(result.iter().all(|own| Some(own) == result.first()));
    }
});
