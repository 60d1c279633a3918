//! Bounds on a block. Past one of them, expansion stops with an error.

/// Axes of one tensor.
pub const RANK: usize = 12;
/// Uses of operands and Rust scalars in one block.
pub const OPERANDS: usize = 512;
/// Statements in one block.
pub const STATEMENTS: usize = 256;
/// Indices in one statement.
pub const INDICES: usize = 256;
/// Levels of brackets, calls and prefix operators.
pub const NESTING: usize = 48;
/// Operators between the root of an expression and its deepest leaf.
pub const DEPTH: usize = 256;
/// Tokens in one block.
pub const TOKENS: usize = 32_768;
/// Arguments of a Rust function called per element.
pub const CALL_ARGUMENTS: usize = 6;
/// Levels of formulas that call formulas.
pub const FORMULAS: usize = 16;
/// Scalar operations in one block, with those of its gradients.
pub const OPERATIONS: usize = 200_000;
/// Steps of one loop. It is the size of a loop's index that has no other.
pub const STEPS: i128 = 1 << 56;
