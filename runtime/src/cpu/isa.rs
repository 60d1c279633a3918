//! Which instruction set and executor run, from the processor and `INDICIAL_CPU`.

use indicial_compiler::graph::Dots;
use std::sync::LazyLock;

use crate::Error;
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Isa {
    /// What every processor of the target has, with no emitted code.
    Baseline,
    Neon,
    Avx2,
    Avx512,
}

impl Isa {
    pub fn name(self) -> &'static str {
        ["portable", "neon", "avx2", "avx512"][self as usize]
    }

    fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
        {
            let has_avx512 = is_x86_feature_detected!("avx512f")
                && is_x86_feature_detected!("avx512dq")
                && is_x86_feature_detected!("avx512bw")
                && is_x86_feature_detected!("avx512vl")
                && is_x86_feature_detected!("bmi2");
            return if has_avx512 { Self::Avx512 } else { Self::Avx2 };
        }
        let has_neon = cfg!(all(
            target_arch = "aarch64",
            target_endian = "little",
            target_feature = "neon",
            unix
        ));
        if has_neon { Self::Neon } else { Self::Baseline }
    }
}

pub struct Choice {
    /// The processor has it.
    pub isa: Isa,
    pub emits: bool,
    /// Whether it takes the extensions that the processor has beyond that, such as VNNI.
    pub is_extended: bool,
    refusal: Option<Error>,
}

pub fn choice() -> &'static Choice {
    static CHOICE: LazyLock<Choice> = LazyLock::new(|| {
        let (best, asked) = (Isa::detect(), std::env::var_os("INDICIAL_CPU").unwrap_or_default());
        let chosen = |isa: Isa, emits: bool| {
            // The tests also run AVX2 with its extensions, and AVX-512 without.
            let is_flipped = cfg!(feature = "__testing")
                && std::env::var_os("INDICIAL_FLIP_EXTENSIONS").is_some();
            Choice {
                isa,
                emits,
                is_extended: (asked != Isa::Avx2.name()) != is_flipped,
                refusal: None,
            }
        };
        let refused = |why: &str| Choice {
            isa: best,
            emits: false,
            is_extended: false,
            refusal: Some(Error::new(format_args!("INDICIAL_CPU is `{}`, {why}", asked.display()))),
        };
        match [Isa::Baseline, Isa::Neon, Isa::Avx2, Isa::Avx512]
            .into_iter()
            .find(|isa| asked == isa.name())
        {
            None if asked.is_empty() => chosen(best, best > Isa::Baseline),
            None => refused("but must be `portable`, `neon`, `avx2` or `avx512`"),
            Some(Isa::Baseline) => chosen(best, false),
            Some(isa) if isa == best || (isa, best) == (Isa::Avx2, Isa::Avx512) => {
                chosen(isa, true)
            }
            Some(_) => refused("which this processor does not have"),
        }
    });
    &CHOICE
}

pub fn check_choice() -> Result<()> {
    choice().refusal.clone().map_or(Ok(()), Err)
}

pub fn vector_bytes() -> usize {
    [16, 16, 32, 64][choice().isa as usize]
}

/// The dot products that are one instruction, in the vectors of `isa`.
pub fn native_dots(isa: Isa) -> Dots {
    let dots = Dots::NONE;
    #[cfg(target_arch = "x86_64")]
    let dots = {
        let has_vnni = match isa {
            Isa::Avx512 => is_x86_feature_detected!("avx512vnni"),
            Isa::Avx2 => is_x86_feature_detected!("avxvnni"),
            _ => false,
        };
        let has_bf16 = isa == Isa::Avx512 && is_x86_feature_detected!("avx512bf16");
        dots.with(indicial_compiler::graph::Dot::MixedBytes, has_vnni)
            .with(indicial_compiler::graph::Dot::Shorts, has_vnni)
            .with(indicial_compiler::graph::Dot::Bf16, has_bf16)
    };
    #[cfg(target_arch = "aarch64")]
    let dots = dots
        .with(
            indicial_compiler::graph::Dot::SignedBytes,
            std::arch::is_aarch64_feature_detected!("dotprod"),
        )
        .with(indicial_compiler::graph::Dot::Bf16, std::arch::is_aarch64_feature_detected!("bf16"));
    if choice().is_extended && isa > Isa::Baseline { dots } else { Dots::NONE }
}

/// A pointer to an `unsafe fn` whose body is compiled for the chosen instruction set.
///
/// The body is one `unsafe` block, under the contract of the pointer's type.
macro_rules! vectorised {
    ($(<$($T:ident: $bound:path),*>)? |$($parameter:ident: $ty:ty),*| $body:expr) => {{
        #[allow(unused_unsafe, unused_variables, reason = "one form serves every body")]
        #[inline(always)]
        unsafe fn baseline$(<$($T: $bound),*>)?($($parameter: $ty),*) {
            // SAFETY: the contract of the function pointer.
            unsafe { $body }
        }
        $crate::cpu::isa::vectorised!(@choose [$($($T: $bound),*)?] $($parameter: $ty),*)
    }};
    (@choose [$($T:ident: $bound:path),*] $($parameter:ident: $ty:ty),*) => {{
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma")]
        unsafe fn avx2<$($T: $bound),*>($($parameter: $ty),*) {
            // SAFETY: the same contract.
            unsafe { baseline::<$($T),*>($($parameter),*) }
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,avx512f,avx512dq,avx512bw,avx512vl")]
        unsafe fn avx512<$($T: $bound),*>($($parameter: $ty),*) {
            // SAFETY: the same contract.
            unsafe { baseline::<$($T),*>($($parameter),*) }
        }
        let chosen: unsafe fn($($ty),*) = match $crate::cpu::isa::choice().isa {
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::isa::Isa::Avx512 => avx512::<$($T),*>,
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::isa::Isa::Avx2 => avx2::<$($T),*>,
            _ => baseline::<$($T),*>,
        };
        chosen
    }};
}
pub(crate) use vectorised;
