//! Dims as types: which names must agree, and which dim a result axis gets.

use indicial_ir::{IndexId, Size, Source};

use syn::Result;

use super::Lowering;
use super::scope::Met;
use crate::checked::{DimId, DimTerm, FIRST, Question, SECOND};
use crate::runs::is_run;
use crate::syntax::Annotation;

/// Up to this many uses are compared in pairs, so that an error can name both.
const PAIRED_USES: usize = 4;

impl Lowering {
    pub(super) fn dim(&mut self, term: DimTerm) -> DimId {
        let dims = &mut self.out.dims;
        DimId(dims.iter().position(|known| *known == term).unwrap_or_else(|| {
            dims.push(term);
            dims.len() - 1
        }))
    }

    pub(super) fn annotation(&mut self, annotation: &Annotation) -> Result<Met> {
        let (size, term, place, span) = match annotation {
            Annotation::Literal(size, span) => (
                Size::Literal(*size as i128),
                DimTerm::Fixed(*size),
                "in its annotation".to_owned(),
                *span,
            ),
            Annotation::Type(written) => {
                self.refuse_in_formula(written, "give the index its dim at the call")?;
                let all = &mut self.out.written_dims;
                let slot = all
                    .iter()
                    .position(|dim| dim.spelling == written.spelling)
                    .unwrap_or_else(|| {
                        all.push(written.clone());
                        all.len() - 1
                    });
                (Size::Dim(slot), DimTerm::Written(slot), format!("as `{written}`"), written.span)
            }
        };
        let source = Source { size: self.ir.sizes.step(size), place, axis: None };
        Ok(Met {
            source,
            dim: self.dim(term),
            span,
            always_sized: matches!(term, DimTerm::Fixed(_)),
        })
    }

    /// Checks the names that `index` meets, and finds its dim. Sizes are compared as numbers.
    pub(super) fn join_dims(&mut self, index: IndexId) {
        let name = self.scope.name(index).clone();
        let (question, join): (fn(_, _) -> _, fn(_, _) -> _) = match is_run(&name) {
            true => (Question::SameRun, DimTerm::JoinRuns),
            false => (Question::SameName, DimTerm::Join),
        };
        let mut named: Vec<Met> = Vec::new();
        let mut joined: Option<DimId> = None;
        let all = self.scope.state(index).met.clone();
        for met in &all {
            let term = self.out.dims[met.dim.0];
            if term == DimTerm::Dyn || named.iter().any(|earlier| earlier.dim == met.dim) {
                continue;
            }
            if !matches!(term, DimTerm::Fixed(_)) {
                let place = |met: &Met| {
                    if met.always_sized {
                        met.source.place.clone()
                    } else {
                        "in its annotation".to_owned()
                    }
                };
                let earlier: Vec<_> = match joined {
                    Some(joined) if all.len() > PAIRED_USES => {
                        vec![(joined, "earlier in the statement".to_owned())]
                    }
                    _ => named.iter().map(|earlier| (earlier.dim, place(earlier))).collect(),
                };
                for (dim, there) in earlier {
                    let message = format!(
                        "index `{name}` is `{FIRST}` {there} but `{SECOND}` {}",
                        place(met)
                    );
                    self.ask(
                        question(dim, met.dim),
                        met.span,
                        message,
                        if is_run(&name) {
                            "`..` is the same axes throughout a statement"
                        } else {
                            "different names never agree"
                        },
                    );
                }
                named.push(met.clone());
            }
            joined = Some(joined.map_or(met.dim, |joined| self.dim(join(joined, met.dim))));
        }
        let state = self.scope.state(index);
        state.dim = state.annotated.or(joined).unwrap_or(state.dim);
    }
}
