//! The operations of the language: scalar functions, reducers and scans.

use nanoserde::{DeBin, SerBin};

use crate::Class;

macro_rules! functions {
    ($($variant:ident $name:literal $arity:literal $class:ident;)*) => {
        /// An operator or a built-in function. Its arguments have one type, unless it
        /// [counts](Self::counts) or [mixes](Self::mixes).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SerBin, DeBin)]
        #[allow(missing_docs, reason = "`name` gives each one's spelling")]
        pub enum Function {
            $($variant,)*
        }

        impl Function {
            /// Every function and operator.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its spelling in a block.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// How many arguments it takes.
            pub const fn arity(self) -> usize {
                match self { $(Self::$variant => $arity,)* }
            }

            /// The types that it takes.
            pub const fn class(self) -> Class {
                match self { $(Self::$variant => Class::$class,)* }
            }
        }
    };
}

functions! {
    Add "+" 2 Number;
    Sub "-" 2 Number;
    Mul "*" 2 Number;
    Div "/" 2 Number;
    Rem "%" 2 Ordered;
    Neg "-" 1 Number;
    Eq "==" 2 Any;
    Ne "!=" 2 Any;
    Lt "<" 2 Ordered;
    Le "<=" 2 Ordered;
    Gt ">" 2 Ordered;
    Ge ">=" 2 Ordered;
    And "&&" 2 Bool;
    Or "||" 2 Bool;
    Not "!" 1 Bits;
    BitAnd "&" 2 Bits;
    BitOr "|" 2 Bits;
    BitXor "^" 2 Bits;
    Shl "<<" 2 Integer;
    Shr ">>" 2 Integer;
    CountOnes "count_ones" 1 Integer;
    LeadingZeros "leading_zeros" 1 Integer;
    TrailingZeros "trailing_zeros" 1 Integer;
    Abs "abs" 1 Number;
    Sign "sign" 1 Ordered;
    Sqrt "sqrt" 1 Fractional;
    Rsqrt "rsqrt" 1 Fractional;
    Cbrt "cbrt" 1 Float;
    Hypot "hypot" 2 Float;
    Square "square" 1 Number;
    Recip "recip" 1 Fractional;
    Exp "exp" 1 Fractional;
    Exp2 "exp2" 1 Float;
    ExpM1 "exp_m1" 1 Float;
    Ln "ln" 1 Fractional;
    Log2 "log2" 1 Float;
    Log10 "log10" 1 Float;
    Ln1p "ln_1p" 1 Float;
    Sin "sin" 1 Fractional;
    Cos "cos" 1 Fractional;
    Tan "tan" 1 Fractional;
    Asin "asin" 1 Float;
    Acos "acos" 1 Float;
    Atan "atan" 1 Float;
    Atan2 "atan2" 2 Float;
    Sinh "sinh" 1 Fractional;
    Cosh "cosh" 1 Fractional;
    Tanh "tanh" 1 Fractional;
    Erf "erf" 1 Float;
    Erfc "erfc" 1 Float;
    Trunc "trunc" 1 Float;
    Floor "floor" 1 Float;
    Ceil "ceil" 1 Float;
    Round "round" 1 Float;
    Pow "pow" 2 Number;
    Powi "powi" 2 Fractional;
    Powf "powf" 2 Fractional;
    Min "min" 2 Ordered;
    Max "max" 2 Ordered;
    Clamp "clamp" 3 Ordered;
    IsNan "is_nan" 1 Fractional;
    IsFinite "is_finite" 1 Fractional;
    Relu "relu" 1 Ordered;
    Sigmoid "sigmoid" 1 Float;
    Silu "silu" 1 Float;
    Softplus "softplus" 1 Float;
    Gelu "gelu" 1 Float;
    GeluTanh "gelu_tanh" 1 Float;
    Complex "complex" 2 Part;
    Conj "conj" 1 Number;
    Re "re" 1 Number;
    Im "im" 1 Number;
    Arg "arg" 1 Fractional;
}

impl Function {
    /// The function that has this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|function| function.name() == name)
    }

    /// Whether it is spelled with signs, as `+` is.
    pub const fn is_operator(self) -> bool {
        !self.name().as_bytes()[0].is_ascii_alphabetic()
    }

    /// Whether it gives a `bool`, whatever it takes.
    pub const fn is_test(self) -> bool {
        use Function::{Eq, Ge, Gt, IsFinite, IsNan, Le, Lt, Ne};
        matches!(self, Eq | Ne | Lt | Le | Gt | Ge | IsNan | IsFinite)
    }

    /// Whether it gives a number of bits, as a `u32`.
    pub const fn is_bit_count(self) -> bool {
        matches!(self, Self::CountOnes | Self::LeadingZeros | Self::TrailingZeros)
    }

    /// Whether its second argument is a count, which may be of any integer type.
    pub const fn counts(self) -> bool {
        matches!(self, Self::Shl | Self::Shr | Self::Powi)
    }

    /// Whether it takes a complex number beside one of its own real type.
    pub const fn mixes(self) -> bool {
        matches!(self, Self::Add | Self::Sub | Self::Mul | Self::Div | Self::Powf)
    }
}

/// An operation that removes indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SerBin, DeBin)]
#[allow(missing_docs, reason = "`name` gives each one's spelling")]
pub enum Reducer {
    Sum,
    Prod,
    Mean,
    Max,
    Min,
    Any,
    All,
    Argmax,
    Argmin,
}

impl Reducer {
    /// Every reducer.
    pub const ALL: [Self; 9] = [
        Self::Sum,
        Self::Prod,
        Self::Mean,
        Self::Max,
        Self::Min,
        Self::Any,
        Self::All,
        Self::Argmax,
        Self::Argmin,
    ];

    /// Its spelling in a block.
    pub const fn name(self) -> &'static str {
        ["sum", "prod", "mean", "max", "min", "any", "all", "argmax", "argmin"][self as usize]
    }

    /// The types that it takes.
    pub const fn class(self) -> Class {
        match self {
            Self::Sum | Self::Prod => Class::Number,
            Self::Mean => Class::Fractional,
            Self::Max | Self::Min | Self::Argmax | Self::Argmin => Class::Ordered,
            Self::Any | Self::All => Class::Bool,
        }
    }

    /// Whether it gives a position rather than a value.
    pub const fn is_search(self) -> bool {
        matches!(self, Self::Argmax | Self::Argmin)
    }
}

/// An operation along one index that keeps the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SerBin, DeBin)]
#[allow(missing_docs, reason = "`name` gives each one's spelling")]
pub enum Scan {
    Cumsum,
    Cumprod,
    Cummax,
    Cummin,
    /// The positions in ascending, stable order, NaN last.
    Argsort,
}

impl Scan {
    /// Every scan.
    pub const ALL: [Self; 5] =
        [Self::Cumsum, Self::Cumprod, Self::Cummax, Self::Cummin, Self::Argsort];

    /// Its spelling in a block.
    pub const fn name(self) -> &'static str {
        ["cumsum", "cumprod", "cummax", "cummin", "argsort"][self as usize]
    }

    /// What it applies to each prefix of a line, unless it sorts.
    pub const fn reducer(self) -> Option<Reducer> {
        match self {
            Self::Cumsum => Some(Reducer::Sum),
            Self::Cumprod => Some(Reducer::Prod),
            Self::Cummax => Some(Reducer::Max),
            Self::Cummin => Some(Reducer::Min),
            Self::Argsort => None,
        }
    }

    /// The types that it takes.
    pub const fn class(self) -> Class {
        match self.reducer() {
            Some(reducer) => reducer.class(),
            None => Class::Ordered,
        }
    }
}

/// What a random number is drawn from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SerBin, DeBin)]
pub enum Distribution {
    /// On `[0, 1)`.
    Uniform,
    /// With mean 0 and variance 1.
    Normal,
}

impl Distribution {
    /// Both.
    pub const ALL: [Self; 2] = [Self::Uniform, Self::Normal];

    /// Its spelling in a block.
    pub const fn name(self) -> &'static str {
        ["uniform", "normal"][self as usize]
    }
}
