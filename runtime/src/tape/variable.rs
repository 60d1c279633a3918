//! What a tensor on a tape holds.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::graph::{Edge, Origin};
use super::recorder::Lease;
use crate::arguments::{Input, Layout};
use crate::device::transfer;
use crate::error::Result;
use crate::site::Output;

/// Row-major elements on the tape's base. They are copied before a write if they are shared or lent.
pub(super) enum Elements {
    Owned(Output),
    /// Those of a parameter.
    Lent(Lent),
}

pub(super) struct Lent(Input<'static>);

// SAFETY: it is not writable, so it stands for a `&` of elements.
unsafe impl Sync for Lent {}

impl Elements {
    /// # Safety
    ///
    /// The input stays borrowed until the tape that takes this has finished.
    pub unsafe fn lent(input: &Input<'_>) -> Self {
        // SAFETY: it is read only under a lease, and a tape that has finished grants none.
        Self::Lent(Lent(unsafe {
            std::mem::transmute::<Input<'_>, Input<'static>>(input.reborrow())
        }))
    }

    /// Its type, shape and strides may be read at any time; its elements only under a lease.
    fn whole(&self) -> Input<'_> {
        match self {
            Self::Owned(output) => output.input(),
            Self::Lent(lent) => lent.0.reborrow(),
        }
    }

    pub fn input<'a>(&'a self, _: &'a Lease<'_>) -> Input<'a> {
        self.whole()
    }

    pub fn describe(&self) -> (indicial_ir::ElementType, Vec<usize>) {
        let whole = self.whole();
        (whole.element(), whole.shape().to_vec())
    }
}

/// The memory of a tape's buffer.
pub(super) struct Variable(Mutex<State>);

#[derive(Clone)]
pub(super) struct State {
    pub elements: Arc<Elements>,
    /// None for a constant.
    pub origin: Option<Origin>,
}

/// The variable that an input on a tape is a view of.
pub(super) fn of<'a>(input: &Input<'a>) -> &'a Variable {
    input.buffer().and_then(|buffer| buffer.memory.downcast_ref()).expect("it is on a tape")
}

impl Variable {
    pub fn new(elements: Arc<Elements>, origin: Option<Origin>) -> Self {
        Self(Mutex::new(State { elements, origin }))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn origin(&self) -> Option<Origin> {
        self.state().origin.clone()
    }
}

impl State {
    /// Its elements, arranged as those of `view` are in the tape's buffer.
    pub fn input<'a>(&'a self, view: &Input<'_>, lease: &'a Lease<'_>) -> Input<'a> {
        self.elements.input(lease).viewed(view.offset(), view.shape(), view.strides())
    }

    /// Likewise for writing.
    pub fn input_mut(&mut self, view: &Input<'_>, lease: &Lease<'_>) -> Result<Input<'_>> {
        assert!(view.count() == 0 || view.fills_buffer(), "only whole tensors are written");
        if !matches!(Arc::get_mut(&mut self.elements), Some(Elements::Owned(_))) {
            let shared = self.elements.input(lease);
            self.elements = Arc::new(Elements::Owned(transfer::copy(shared.remote(), &shared)?));
        }
        let Some(Elements::Owned(own)) = Arc::get_mut(&mut self.elements) else {
            unreachable!("it was just copied")
        };
        Ok(own.input_mut().reshaped(view.shape()))
    }

    /// Where the gradient of `view` goes, unless this is a constant.
    pub fn edge(&self, view: &Input<'_>, lease: &Lease<'_>) -> Option<Edge> {
        let origin = self.origin.clone()?;
        let count = view.buffer().expect("it is on a tape").shape.iter().product();
        let view = (!view.fills_buffer()).then(|| Box::new(view.layout()));
        let split = view
            .as_ref()
            .and_then(|_| transfer::split_of(&self.elements.input(lease).reshaped(&[count])));
        Some(Edge { origin, count, view, split })
    }
}

/// An operand as the backward pass needs it.
pub(super) struct Kept {
    /// None if only its shape is needed.
    pub elements: Option<Arc<Elements>>,
    pub layout: Layout,
}

impl Kept {
    /// A copy of an input in main memory, which the caller could change.
    pub fn copy_of(input: &Input<'_>) -> Result<Self> {
        let copy = transfer::copy(None, &input.unstretched())?;
        let layout = copy.input().stretched(input.shape().iter().copied()).layout();
        Ok(Self { elements: Some(Arc::new(Elements::Owned(copy))), layout })
    }

    pub fn input<'a>(&'a self, lease: &'a Lease<'_>) -> Input<'a> {
        let Layout { offset, shape, strides, .. } = &self.layout;
        match &self.elements {
            Some(elements) => elements.input(lease).viewed(*offset, shape, strides),
            None => self.layout.zeros(),
        }
    }
}
