//! Depends on indicial under another name, and passes it on to `../reexported`.

pub use maths::*;

dims! {
    /// A dim that is declared in one crate and used in another.
    pub Column = 2;
}

/// The sum of each column.
pub fn totals<Row: Dim>(x: &Tensor<(Row, Column)>) -> Tensor<(Column,)> {
    maths::tensor!([j] = sum[i](x[i, j]))
}

mod inner {
    maths::formula! {
        fn private(x) { x * x }

        /// The square of a line's length.
        pub fn quadrance[k](x[k]) { sum[k](private!(x[k])) }
    }
}

pub use inner::quadrance;

formula! {
    /// A line's length.
    pub fn length[k](x[k]) { sqrt(quadrance![k](x[k])) }
}
