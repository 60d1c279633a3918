//! Which instruction set and executor run, from the processor and `INDICIAL_CPU`.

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
    refusal: Option<Error>,
}

pub fn choice() -> &'static Choice {
    static CHOICE: LazyLock<Choice> = LazyLock::new(|| {
        let (best, asked) = (Isa::detect(), std::env::var_os("INDICIAL_CPU").unwrap_or_default());
        let refused = |why: &str| Choice {
            isa: best,
            emits: false,
            refusal: Some(Error::new(format_args!("INDICIAL_CPU is `{}`, {why}", asked.display()))),
        };
        match [Isa::Baseline, Isa::Neon, Isa::Avx2, Isa::Avx512]
            .into_iter()
            .find(|isa| asked == isa.name())
        {
            None if asked.is_empty() => {
                Choice { isa: best, emits: best > Isa::Baseline, refusal: None }
            }
            None => refused("but must be `portable`, `neon`, `avx2` or `avx512`"),
            Some(Isa::Baseline) => Choice { isa: best, emits: false, refusal: None },
            Some(isa) if isa == best || (isa, best) == (Isa::Avx2, Isa::Avx512) => {
                Choice { isa, emits: true, refusal: None }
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
