//! Making tensors from elements and from other tensors.

use std::borrow::Borrow;

use ndarray::{Array, Axis};

use super::transfer::zeros;
use crate::device::{Remote, transfer};
use crate::error::{Result, expect};
use crate::{Cpu, Device, Element, Error, Shape, Tensor, memory, shape};

impl<S: Shape, T: Element> Tensor<S, T> {
    /// Takes `elements` in row-major order, with no copy.
    ///
    /// # Errors
    ///
    /// If `shape` has a wrong static size, or another number of elements.
    pub fn from_vec(shape: S::Sizes, elements: Vec<T>) -> Result<Self> {
        let (sizes, given) = (shape.as_ref(), elements.len());
        shape::check::<S>(sizes)?;
        match shape::element_count(sizes) {
            None => Err(Error::new(format_args!("shape {sizes:?} is too large"))),
            Some(count) if count != given => Err(Error::new(format_args!(
                "shape {sizes:?} has {count} elements, but {given} were given"
            ))),
            Some(_) => Array::from_shape_vec(shape::dimension::<S::Ix>(sizes), elements)
                .map(Self::wrap)
                .map_err(Error::new),
        }
    }

    /// Calls `element` at each position, in row-major order.
    ///
    /// # Panics
    ///
    /// If `shape` has a wrong static size, or cannot be allocated.
    ///
    /// ```
    /// use indicial::{Dyn, Tensor};
    ///
    /// let t = Tensor::<(Dyn, Dyn), usize>::from_fn([2, 2], |[i, j]| 10 * i + j);
    /// assert_eq!(t.to_vec(), [0, 1, 10, 11]);
    /// ```
    #[track_caller]
    pub fn from_fn<Sizes>(shape: Sizes, mut element: impl FnMut(Sizes) -> T) -> Self
    where
        // A parameter of its own types the closure from `shape`, before rustc has inferred `S`.
        S: Shape<Sizes = Sizes>,
        Sizes: Copy + Default + AsRef<[usize]> + AsMut<[usize]>,
    {
        let (mut elements, count) = expect(Self::reserve(shape));
        let mut at = Sizes::default();
        for _ in 0..count {
            elements.push(element(at));
            for (at, &size) in at.as_mut().iter_mut().zip(shape.as_ref()).rev() {
                *at = if *at + 1 < size { *at + 1 } else { 0 };
                if *at != 0 {
                    break;
                }
            }
        }
        expect(Self::from_vec(shape, elements))
    }

    /// A tensor whose every element is `value`.
    ///
    /// # Panics
    ///
    /// If `shape` has a wrong static size, or cannot be allocated.
    #[track_caller]
    pub fn full(shape: S::Sizes, value: T) -> Self {
        let (mut elements, count) = expect(Self::reserve(shape));
        elements.resize(count, value);
        expect(Self::from_vec(shape, elements))
    }

    /// A tensor of zeros, or of `false`. Panics as [`full`](Self::full) does.
    #[track_caller]
    pub fn zeros(shape: S::Sizes) -> Self {
        Self::zeros_on(&Cpu, shape)
    }

    /// A tensor of ones, or of `true`. Panics as [`full`](Self::full) does.
    #[track_caller]
    pub fn ones(shape: S::Sizes) -> Self {
        Self::full(shape, T::UNIT)
    }

    fn reserve(shape: S::Sizes) -> Result<(Vec<T>, usize)> {
        shape::check::<S>(shape.as_ref())?;
        memory::reserve(shape.as_ref())
    }
}

impl<S: Shape, T: Element, D: Device> Tensor<S, T, D> {
    /// Joins a list of tensors, or of references to them, end to end along `axis`.
    ///
    /// When the parts are known in the source, `cat` in a block does this fused and checked.
    ///
    /// # Errors
    ///
    /// If the list is empty, there is no such axis, the parts differ on another axis or are on
    /// different GPUs or tapes, or the result does not fit `S2` or cannot be allocated.
    ///
    /// ```
    /// use indicial::{Dyn, Tensor};
    ///
    /// let parts = [1, 2].map(|n| Tensor::<(Dyn,), usize>::full([n], n));
    /// assert_eq!(Tensor::concat::<(Dyn,)>(0, &parts)?.to_vec(), [1, 2, 2]);
    /// # Ok::<(), indicial::Error>(())
    /// ```
    pub fn concat<S2: Shape>(axis: usize, parts: &[impl Borrow<Self>]) -> Result<Tensor<S2, T, D>> {
        let inputs: Vec<_> = parts.iter().map(|part| part.borrow().as_input()).collect();
        let shapes: Vec<_> = inputs.iter().map(|part| part.shape()).collect();
        let sizes = joined_shape(axis, &shapes)?;
        shape::check::<S2>(&sizes)?;
        if let Some(remote) = Remote::shared_by(&inputs, |n| format!("tensor {n}"))? {
            return Tensor::of_buffer(
                transfer::join(Some(&remote), &inputs, axis, &sizes)?.into_buffer(),
            );
        }
        let mut joined = zeros::<S, T>(&sizes)?;
        let mut rest = joined.view_mut();
        for part in parts.iter().filter_map(|part| part.borrow().elements.host()) {
            let (mut room, after) = rest.split_at(Axis(axis), part.len_of(Axis(axis)));
            room.assign(&part);
            rest = after;
        }
        Tensor::checked(joined)
    }
}

fn joined_shape(axis: usize, shapes: &[&[usize]]) -> Result<Vec<usize>> {
    let Some((first, others)) = shapes.split_first() else {
        return Err(Error::new("`concat` needs at least one tensor"));
    };
    if axis >= first.len() {
        return Err(Error::new(format_args!(
            "`concat` was given axis {axis}, but the tensors have rank {}",
            first.len()
        )));
    }
    let mut sizes = first.to_vec();
    for (number, shape) in (1..).zip(others) {
        if let Some(odd) =
            (0..sizes.len()).find(|&other| other != axis && shape[other] != first[other])
        {
            return Err(Error::new(format_args!(
                "cannot join along axis {axis}: tensor 0 is {first:?} \
                 but tensor {number} is {shape:?}, which differ on axis {odd}"
            )));
        }
        sizes[axis] = sizes[axis].saturating_add(shape[axis]);
    }
    Ok(sizes)
}
