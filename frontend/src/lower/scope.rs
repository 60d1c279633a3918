//! The indices of the header and of the current statement, and what each has met.

use indicial_ir::{AffineId, IndexId, Reducer, SizeId, SizeOp, Source, limits};
use proc_macro2::{Ident, Span};
use syn::{Error, Result};

use super::branches::Enclosure;
use super::calls::Borrowed;
use super::linear::Linear;
use super::ranges::Limits;
use super::{Lowering, Variable};
use crate::checked::{DimId, DimTerm};
use crate::syntax::Declaration;
use crate::wording::too_many;

/// Something that gives an index a size and a dim.
#[derive(Clone)]
pub struct Met {
    pub source: Source,
    pub dim: DimId,
    pub span: Span,
    /// False for a dim, which may be sized only at run time.
    pub always_sized: bool,
}

/// How an affine position bears on the sizes.
#[derive(Clone, PartialEq)]
pub enum Form {
    /// `i`, or `rev(i)` if not `bare`: the index has the axis's size and dim.
    Alone { index: IndexId, bare: bool },
    /// `(h, d)`: the sizes multiply to the axis's.
    Split(Vec<IndexId>),
    /// Anything else: it stays within the axis.
    Window,
}

/// An affine position, kept until its statement's indices are sized.
#[derive(Clone)]
pub struct Usage {
    pub form: Form,
    pub linear: Linear,
    pub affine: AffineId,
    pub axis: Met,
    /// It is under `pad` or an edge form, so it may leave the axis.
    pub is_extended: bool,
    pub has_edge: bool,
    /// It is in the range of an index.
    pub is_in_bound: bool,
    pub text: String,
    /// As in the scope.
    pub role: String,
}

impl Usage {
    /// As in "axis 0 of `x`".
    pub fn axis_name(&self) -> String {
        let number = self.axis.source.axis.as_ref().map_or(0, |axis| axis.0);
        format!("axis {number} of {}", self.axis.source.place.trim_start_matches("in "))
    }

    pub fn length(&self) -> SizeId {
        self.axis.source.size
    }
}

/// An index of the header.
pub struct Declared {
    pub name: Ident,
    pub met: Vec<Met>,
}

pub struct IndexState {
    pub id: IndexId,
    pub name: Ident,
    /// Whether it has a range somewhere in the statement.
    pub is_ranged: bool,
    /// The open loop whose steps it counts.
    pub step: Option<usize>,
    /// Whether the statement cannot be lowered without its size. A loop's index may have none.
    pub is_measured: bool,
    pub met: Vec<Met>,
    /// The index is the concatenation of these.
    pub cats: Vec<(Vec<IndexId>, Span)>,
    /// The dim that it is annotated with in this statement or the header.
    pub annotated: Option<DimId>,
    /// The dim of a result axis; set when the statement closes.
    pub dim: DimId,
}

impl IndexState {
    pub fn annotate(&mut self, met: Met) {
        self.annotated = Some(met.dim);
        self.met.push(met);
    }
}

#[derive(Default)]
pub struct Scope {
    /// Every name that is an index here.
    pub names: Vec<Ident>,
    /// In the order of their ids.
    pub states: Vec<IndexState>,
    /// A range makes an index of its own in the IR, which has the size of the one that it limits.
    /// These are the pairs that are in force, and the same for the open loops.
    pub limited: Vec<(IndexId, IndexId)>,
    pub stepped: Vec<(IndexId, IndexId)>,
    /// All the ranges of the statement.
    pub limits: Vec<Limits>,
    /// Whether the expression being lowered is a bound.
    pub is_in_bound: bool,
    /// What each name means now; inside an argument of `cat`, the last entry wins.
    pub bindings: Vec<(Ident, IndexId)>,
    pub usages: Vec<Usage>,
    /// Indices that a reducer needs an element of.
    pub never_empty: Vec<(IndexId, Reducer, Span)>,
    /// The two indices of each `top` or `argtop`, with its name.
    pub selections: Vec<([IndexId; 2], &'static str, Span)>,
    /// Whether the expression being lowered is inside brackets.
    pub bracketed: bool,
    /// Whether it is part of a cast's argument that is made of literals alone.
    pub is_cast_literal: bool,
    /// The text of an index whose type it has.
    pub index_met: Option<String>,
    /// From the outermost.
    pub enclosures: Vec<Enclosure>,
    /// If it is part of an argument of a formula: the words that say so.
    pub role: String,
    /// How many indices the IR had before the statement, and which of its own formulas have taken.
    pub first_index: usize,
    pub borrowed: Vec<Borrowed>,
    /// The tensors with a `..` that are read at bare indices, with those.
    pub shapes: Vec<(Vec<Ident>, Variable)>,
}

impl Scope {
    /// The place of an index among the `states`.
    pub fn slot(&self, index: IndexId) -> Option<usize> {
        self.states.binary_search_by_key(&index, |state| state.id).ok()
    }

    pub fn get(&self, index: IndexId) -> &IndexState {
        &self.states[self.slot(index).expect("the statement has the index")]
    }

    pub fn state(&mut self, index: IndexId) -> &mut IndexState {
        let slot = self.slot(index).expect("the statement has the index");
        &mut self.states[slot]
    }

    pub fn name(&self, index: IndexId) -> &Ident {
        &self.get(index).name
    }

    pub fn indices(&self) -> std::vec::IntoIter<IndexId> {
        self.states.iter().map(|state| state.id).collect::<Vec<_>>().into_iter()
    }

    /// The index of the IR that takes the values of this one here.
    pub fn visited(&self, index: IndexId) -> IndexId {
        self.stepped
            .iter()
            .chain(&self.limited)
            .rfind(|pair| pair.0 == index)
            .map_or(index, |pair| pair.1)
    }

    /// Whether it has a range, or is a loop's.
    pub fn is_limited(&self, index: IndexId) -> bool {
        self.get(index).is_ranged || self.get(index).step.is_some()
    }
}

impl Lowering {
    pub(super) fn declare(&mut self, declaration: &Declaration) -> Result<()> {
        let Declaration { index, dim, size } = declaration;
        let mut met: Vec<Met> =
            dim.iter().map(|dim| self.annotation(dim)).collect::<Result<_>>()?;
        if let Some(written) = size {
            let size = self.header_size(written)?;
            let message = format!("index `{index}` cannot have size #");
            self.require_non_negative(size, written.span, message.clone(), &[size]);
            let largest = self.ir.sizes.literal(isize::MAX as i128);
            let room = self.ir.sizes.op(SizeOp::Sub, largest, size);
            self.require_non_negative(room, written.span, message, &[size]);
            let literal =
                self.ir.sizes.as_literal(size).and_then(|size| usize::try_from(size).ok());
            let dim = self.dim(literal.map_or(DimTerm::Dyn, DimTerm::Fixed));
            let source = Source { size, place: "in the header".to_owned(), axis: None };
            met.push(Met { source, dim, span: written.span, always_sized: true });
        }
        let sources = met.iter().map(|met| (met.source.clone(), met.span));
        self.require_equal(format!("index `{index}`"), sources);
        self.header.push(Declared { name: index.clone(), met });
        Ok(())
    }

    pub(super) fn open_statement(&mut self, mut names: Vec<Ident>) -> Result<()> {
        if let Some(excess) = names.get(limits::INDICES) {
            return Err(too_many(excess.span(), "a statement", limits::INDICES, "indices"));
        }
        names.extend(self.header.iter().map(|declared| declared.name.clone()));
        names.extend(self.frame.iter().flat_map(|frame| &frame.indices).map(|own| own.0.clone()));
        for name in &names {
            let local = self.locals.iter().rev().find(|local| local.name == *name);
            if local.is_some_and(|local| local.variable.axes.is_empty()) {
                let message = format!(
                    "`{name}` is both an index and a local; to use the local as a position, \
                     write `{name}[]`"
                );
                return Err(Error::new(name.span(), message));
            }
        }
        self.scope = Scope { names, first_index: self.ir.block.indices.len(), ..Scope::default() };
        Ok(())
    }

    /// The index that `name` means here.
    pub(super) fn index(&mut self, name: &Ident) -> IndexId {
        if let Some((_, index)) = self.scope.bindings.iter().rev().find(|(bound, _)| bound == name)
        {
            return *index;
        }
        let index = self.fresh_index(name);
        if let Some(declared) = self.header.iter().find(|declared| declared.name == *name) {
            let state = self.scope.state(index);
            state.met.clone_from(&declared.met);
            let is_written = |met: &&Met| matches!(self.out.dims[met.dim.0], DimTerm::Written(_));
            state.annotated = declared
                .met
                .iter()
                .filter(is_written)
                .find(|met| !met.always_sized)
                .map(|met| met.dim);
        }
        if let Some(step) = self.loops.iter().position(|open| open.name == *name) {
            let state = self.scope.state(index);
            (state.step, state.is_measured) = (Some(step), false);
            self.scope.stepped.push((index, self.loops[step].limits.index));
            self.loops[step].namesakes.push(index);
        }
        self.scope.bindings.insert(0, (name.clone(), index));
        index
    }

    pub(super) fn indices(&mut self, names: &[Ident]) -> Vec<IndexId> {
        names.iter().map(|name| self.index(name)).collect()
    }

    pub(super) fn fresh_index(&mut self, name: &Ident) -> IndexId {
        let dim = self.dim(DimTerm::Dyn);
        let id = self.ir.index(name.to_string(), SizeId::default());
        let state = IndexState {
            id,
            name: name.clone(),
            is_ranged: false,
            step: None,
            is_measured: true,
            met: Vec::new(),
            cats: Vec::new(),
            annotated: None,
            dim,
        };
        self.scope.states.push(state);
        id
    }

    /// Sizes the indices, and records all that their sizes and dims must satisfy.
    pub(super) fn close_statement(&mut self) -> Result<()> {
        self.meet_axes();
        self.meet_offset_axes();
        self.take_derived_sizes();
        let derivations = self.solve_sizes()?;
        self.add_rules(&derivations);
        for index in self.scope.indices() {
            self.join_dims(index);
        }
        self.settle_borrowed();
        // A header index is one index for the whole block.
        for (name, index) in self.scope.bindings.clone() {
            let state = self.scope.get(index);
            if !state.is_measured && !state.met.iter().any(|met| met.always_sized) {
                continue;
            }
            let source = Source {
                size: self.ir.size_of(index),
                place: "in an earlier statement".to_owned(),
                axis: None,
            };
            let met = Met {
                source,
                dim: self.scope.state(index).dim,
                span: name.span(),
                always_sized: true,
            };
            if let Some(declared) = self.header.iter_mut().find(|declared| declared.name == name) {
                declared.met.retain(|earlier| earlier.source.place != met.source.place);
                declared.met.push(met);
            }
        }
        Ok(())
    }
}
