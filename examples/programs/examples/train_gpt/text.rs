//! A text as numbered characters.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use ndarray::Array2;
use unicode_normalization::UnicodeNormalization;

pub struct Text {
    /// Sorted. A character's id is its place here.
    pub alphabet: Vec<char>,
    pub ids: Vec<u32>,
}

impl Text {
    /// Takes UTF-8, or UTF-16 with a byte order mark, and any line endings.
    pub fn read(path: &Path) -> Result<Self> {
        let decode = || {
            let bytes = std::fs::read(path)?;
            let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
            ensure!(
                !is_malformed && !text.contains('\0'),
                "it is not Unicode text; save it as UTF-8"
            );
            Ok(Self::new(&text.replace("\r\n", "\n").replace('\r', "\n")))
        };
        decode().with_context(|| format!("cannot read `{}`", path.display()))
    }

    /// Lines such as `three plus four is seven.`, whose ends only attention can predict.
    pub fn sums() -> Self {
        let words =
            ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"];
        let mut random = Rng::with_seed(0);
        let line = |_| {
            let (a, b) = (random.usize(..=5), random.usize(..=5));
            format!("{} plus {} is {}.\n", words[a], words[b], words[a + b])
        };
        Self::new(&(0..4000).map(line).collect::<String>())
    }

    /// It evens out what editors vary unseen: how accents are stored, and space at the ends.
    fn new(text: &str) -> Self {
        let characters =
            || text.trim_end().lines().flat_map(|line| line.trim_end().nfc().chain(['\n']));
        let alphabet = Vec::from_iter(characters().collect::<BTreeSet<_>>());
        let ids =
            characters().map(|own| alphabet.partition_point(|&other| other < own) as u32).collect();
        Self { alphabet, ids }
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let id = |own: char| {
            self.alphabet
                .binary_search(&own)
                .ok()
                .with_context(|| format!("the text has no {own:?}"))
        };
        text.nfc().map(|own| Ok(id(own)? as u32)).collect()
    }

    /// One row for each of `count` passages, from random places.
    pub fn passages(&self, count: usize, length: usize, random: &mut Rng) -> Array2<u32> {
        let starts: Vec<_> = (0..count).map(|_| random.usize(..=self.ids.len() - length)).collect();
        Array2::from_shape_fn([count, length], |(n, t)| self.ids[starts[n] + t])
    }

    /// Tells one text from another: the FNV-1a hash of its characters.
    pub fn fingerprint(&self) -> u64 {
        let mix = |hash: u64, &id: &u32| {
            (hash ^ u64::from(self.alphabet[id as usize])).wrapping_mul(0x100_0000_01b3)
        };
        self.ids.iter().fold(0xcbf2_9ce4_8422_2325, mix)
    }
}
