//! Rust integers that meet an index, as `past` does in `j <= t + past`. Whatever their types, they
//! count as `i64`.

use indicial_ir::{ElementType, Function, Op};
use syn::Result;

use super::expression::Built;
use super::typing::{CONVERT, Value, mismatch};
use super::{Lowering, Variable};
use crate::checked::Question;
use crate::syntax::{Expr, Kind, Rust};

/// The parts of an expression that must have one type, and whether it has that type too.
fn peers(expr: &Expr) -> (&[Expr], bool) {
    let (function, arguments) = match &expr.kind {
        Kind::Parenthesised(_) => return (expr.kind.children(), true),
        Kind::If(parts) => return (&parts[1..], true),
        Kind::Operator(function, operands) => (Some(*function), operands),
        Kind::Named(name, arguments) => (Function::named(&name.to_string()), arguments),
        _ => return (&[], false),
    };
    match function {
        Some(function) if function.counts() => (&arguments[..arguments.len().min(1)], true),
        Some(function) => (arguments, !function.is_test() && !function.is_bit_count()),
        None => (&[], false),
    }
}

impl Lowering {
    /// An index or a length from which the expression takes its type.
    pub(super) fn index_in<'e>(&self, expr: &'e Expr) -> Option<&'e Expr> {
        match (&expr.kind, peers(expr)) {
            (Kind::Name(name), _) => self.scope.names.contains(name).then_some(expr),
            (Kind::Named(name, _), _) if name == "len" => Some(expr),
            (_, (parts, true)) => parts.iter().find_map(|part| self.index_in(part)),
            (_, (_, false)) => None,
        }
    }

    /// Notes which index the scalars in `expr` meet, if any, and returns what was noted before.
    pub(super) fn enter_arithmetic(&mut self, expr: &Expr) -> Option<String> {
        let (outer, (parts, passes_type)) = (self.scope.index_met.take(), peers(expr));
        let is_scalar = matches!(expr.kind, Kind::Name(_) | Kind::Scalar(_));
        self.scope.index_met = (outer.clone().filter(|_| passes_type || is_scalar))
            .or_else(|| parts.iter().find_map(|part| self.index_in(part)).map(Expr::quoted));
        outer
    }

    /// Lowers an argument whose type meets that of no other.
    pub(super) fn apart(&mut self, expr: &Expr) -> Result<Value> {
        let outer = self.scope.index_met.take();
        let value = self.expression(expr);
        self.scope.index_met = outer;
        value
    }

    pub(super) fn scalar_as_index(&mut self, rust: &Rust, index: &str) -> Result<Built> {
        let (operand, variable) = self.scalar(rust)?;
        Ok(self.operand_as_index(operand, &variable, rust, index))
    }

    /// `rust` is the name by which the scalar is read.
    pub(super) fn operand_as_index(
        &mut self,
        operand: usize,
        variable: &Variable,
        rust: &Rust,
        index: &str,
    ) -> Built {
        let integer = self.ir.fixed(ElementType::I64);
        self.ir.block.operands[operand].meets_index = true;
        let message = mismatch(index, &rust.to_string());
        self.ask(Question::Counts(integer, variable.ty), rust.span, message, CONVERT);
        let (read, _) = self.read_whole(variable);
        self.build_fixed(Op::Cast(read), ElementType::I64)
    }
}
