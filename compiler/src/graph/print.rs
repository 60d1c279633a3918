//! A graph as text. `v3` is a value, `i0` a loop variable and `p0` a parameter.

use std::fmt::{self, Display, Formatter};

use super::{Action, Affine, ExprId, Exprs, Graph, Home, Kind, Primitive, Range, ValueId};
use crate::explain::list;

impl Display for Affine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let vars = self.terms.iter().map(|&(var, step)| (format!("i{var}"), step));
        let shift = self.shift.map(|shift| (format!("p{}", shift.parameter), shift.step));
        let terms = vars.chain(shift).map(|(name, step)| match step {
            1 => name,
            -1 => format!("-{name}"),
            _ => format!("{step} * {name}"),
        });
        let offset = (self.offset != 0 || self.as_constant().is_some()).then_some(self.offset);
        let terms: Vec<_> = terms.chain(offset.map(|offset| offset.to_string())).collect();
        f.write_str(&terms.join(" + ").replace("+ -", "- "))
    }
}

impl Display for Range {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}{}", self.start, if self.is_counted { "at most " } else { "" }, self.end)
    }
}

impl Display for Primitive {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function(function) => f.write_str(function.name()),
            Self::MulAdd => f.write_str("mul_add"),
            Self::Select => f.write_str("select"),
            Self::Convert(to) => write!(f, "as_{}", to.element()),
            Self::Narrow(element) => write!(f, "narrow_to_{element}"),
            Self::Modulo => f.write_str("modulo"),
            Self::AddCompensated => f.write_str("add_compensated"),
            Self::Compose => f.write_str("compose"),
            Self::Dot(dot) | Self::DotAdd(dot) => f.write_str(dot.name()),
            Self::JoinHalves => f.write_str("join_halves"),
            Self::LookUpBytes => f.write_str("look_up_bytes"),
            Self::Threefry => f.write_str("threefry"),
            Self::Reaches => f.write_str("reaches"),
            Self::CosOfTurns => f.write_str("cos_of_turns"),
        }
    }
}

impl Exprs {
    /// An expression as text, with every operator in parentheses but the outermost.
    pub fn show(&self, id: ExprId) -> String {
        let all = |ids: &[ExprId]| list(ids.iter().map(|&id| self.show(id)));
        let term = |id: ExprId| match &self[id].kind {
            Kind::Apply(Primitive::Function(function), _) if function.is_operator() => {
                format!("({})", self.show(id))
            }
            Kind::Affine(affine) if affine.as_var().is_none() && !affine.terms.is_empty() => {
                format!("({affine})")
            }
            _ => self.show(id),
        };
        match &self[id].kind {
            Kind::Constant(scalar) => match scalar.exact_f64(self[id].ty) {
                Some(number) => number.to_string(),
                None => scalar.bits(self[id].ty).to_string(),
            },
            Kind::Affine(affine) => affine.to_string(),
            Kind::NonNegative(affine) => format!("({affine} >= 0)"),
            Kind::Load(value, at) => format!("{value}[{}]", all(at)),
            Kind::Apply(primitive @ Primitive::Function(function), both)
                if function.is_operator() && both.len() == 2 =>
            {
                format!("{} {primitive} {}", term(both[0]), term(both[1]))
            }
            Kind::Apply(primitive, arguments) => format!("{primitive}({})", all(arguments)),
            Kind::Call(callee, arguments) => format!("f{callee}({})", all(&arguments[1..])),
        }
    }
}

impl Graph {
    /// One stage, as in `v1[i0] = sum[i1](v0[i0, i1])`.
    pub fn show(&self, id: ValueId) -> String {
        let stage = self.stage(id);
        let (at, body) =
            (list(stage.target.iter().map(|&at| self.exprs.show(at))), self.exprs.show(stage.body));
        let reduced = list((stage.kept..stage.extents.len()).map(|var| format!("i{var}")));
        match stage.action {
            Action::Map => format!("{id}[{at}] = {body}"),
            Action::Reduce(reduction) => {
                format!("{id}[{at}] = {}[{reduced}]({body})", reduction.name())
            }
            Action::Scan(scan, along) => format!("{id}[{at}] = {}[i{along}]({body})", scan.name()),
            Action::Update(base, operator) => {
                let operator = operator.map_or(String::new(), |operator| operator.to_string());
                format!("{id} = {base} with [{at}] {operator}= {body}")
            }
            Action::Check(_) => format!("{id} = check({body})"),
        }
    }
}

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (id, value) in self.ids().zip(&self.values) {
            if let Home::Operand(operand) = value.home {
                let words = if self.word_views.contains_key(&id) { "the words of " } else { "" };
                writeln!(
                    f,
                    "{id} = {words}operand {operand}, {} {:?}",
                    value.element,
                    &value.shape[..]
                )?;
            }
        }
        for &id in &self.order {
            writeln!(f, "{}  over {}", self.show(id), list(self.stage(id).ranges()))?;
        }
        writeln!(f, "return ({})", list(&self.results))
    }
}
