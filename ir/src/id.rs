//! Typed positions in the tables of a block.

use nanoserde::{DeBin, DeBinErr, SerBin};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl $name {
            /// The id of the entry at `position`.
            pub const fn new(position: usize) -> Self {
                Self(position as u32)
            }

            /// The entry's position in its table.
            pub const fn get(self) -> usize {
                self.0 as usize
            }
        }

        impl SerBin for $name {
            fn ser_bin(&self, output: &mut Vec<u8>) {
                self.0.ser_bin(output);
            }
        }

        impl DeBin for $name {
            fn de_bin(offset: &mut usize, bytes: &[u8]) -> Result<Self, DeBinErr> {
                u32::de_bin(offset, bytes).map(Self)
            }
        }
    )*};
}

ids! {
    /// An entry of `Block::affines`.
    AffineId;
    /// An entry of `Block::indices`.
    IndexId;
    /// An entry of `Block::nodes`.
    NodeId;
    /// An entry of `Sizes::steps`.
    SizeId;
    /// An entry of `Block::tensors`.
    TensorId;
    /// An entry of `Block::types`.
    TypeId;
}
