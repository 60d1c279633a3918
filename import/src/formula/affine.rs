//! Indices, and positions that are linear in them.

use std::rc::Rc;

use crate::size::Size;

/// Two indices are the same only if one is a clone of the other.
#[derive(Clone)]
pub struct Index(Rc<Size>);

impl Index {
    pub fn new(size: &Size) -> Self {
        Self(Rc::new(size.clone()))
    }

    pub fn size(&self) -> &Size {
        &self.0
    }
}

impl PartialEq for Index {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Clone)]
pub struct Affine {
    pub terms: Vec<(Index, Size)>,
    pub offset: Size,
    /// Whether, as a position, it runs over the whole of its axis, once and in order.
    pub covers: bool,
}

impl<T: Into<Size>> From<T> for Affine {
    fn from(offset: T) -> Self {
        Self { terms: Vec::new(), offset: offset.into(), covers: false }
    }
}

impl Affine {
    /// The index itself, even if it has only one value.
    pub fn alone(index: &Index) -> Self {
        Self { terms: vec![(index.clone(), 1.into())], offset: 0.into(), covers: true }
    }

    /// The row-major number of a tuple of indices.
    pub fn split(indices: &[Index]) -> Self {
        let sum = indices.iter().fold(Self::from(0), |outer, index| {
            Self::from(0).plus_times(index.size(), &outer).plus(1, index)
        });
        Self { covers: true, ..sum }
    }

    /// Leaves out an index that has only one value.
    pub fn plus(self, step: impl Into<Size>, index: &Index) -> Self {
        if index.size().is(1) { self } else { self.plus_times(&step.into(), &Self::alone(index)) }
    }

    pub fn plus_times(mut self, factor: &Size, other: &Self) -> Self {
        for (index, step) in &other.terms {
            match self.terms.iter_mut().find(|term| term.0 == *index) {
                Some((_, own)) => *own = &*own + step * factor,
                None => self.terms.push((index.clone(), step * factor)),
            }
        }
        self.terms.retain(|term| !term.1.is(0));
        Self { terms: self.terms, offset: self.offset + &other.offset * factor, covers: false }
    }

    pub fn constant(&self) -> Option<&Size> {
        self.terms.is_empty().then_some(&self.offset)
    }

    /// The indices into which it splits its axis, if it does.
    pub fn parts(&self) -> Option<Vec<&Index>> {
        let mut stride = Size::from(1);
        let is_row_major = self.terms.iter().rev().all(|(index, step)| {
            let next = &stride * index.size();
            std::mem::replace(&mut stride, next) == *step
        });
        (self.covers && is_row_major && self.offset.is(0) && !self.terms.is_empty())
            .then(|| self.terms.iter().map(|term| &term.0).collect())
    }

    /// The index that stands alone here, if one does.
    pub fn index(&self) -> Option<&Index> {
        self.parts().filter(|parts| parts.len() == 1).map(|parts| parts[0])
    }
}
