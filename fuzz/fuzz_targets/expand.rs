//! Any text that lexes must expand to Rust or to one compile error.
//!
//! ```sh
//! mkdir -p fuzz/corpus/expand && split -l 1 frontend/tests/support/blocks.txt fuzz/corpus/expand/
//! cargo +nightly fuzz run -s none expand -- -dict=fuzz/tokens.dict -max_len=512 -max_total_time=90
//! ```

#![no_main]

#[path = "../../frontend/tests/support/mod.rs"]
mod support;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(block) = text.parse() {
        let name = if text.len().is_multiple_of(8) { "view" } else { "tensor" };
        let _ = support::expand(name, &block);
    }
});
