//! Operands of any element type in memory, with random strides.

use fastrand::Rng;
use half::{bf16, f16};
use indicial::__private::{Input, Output, Writable, operand};
use indicial::{Dyn, Element, ElementType, Gpu};
use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, Axis, Slice};
use num_complex::Complex;

use crate::dense::Dense;
use crate::guarded::Guarded;
use crate::scalar::Scalar;
use crate::spread::Spread;

trait Convert: Element {
    fn of(scalar: Scalar) -> Self;
    fn scalar(self) -> Scalar;
}

/// Each row has some element types, then one of them from the scalar `x`, then the reverse.
macro_rules! conversions {
    ($($($name:ident $ty:ty),*: |$x:ident| $of:expr, $scalar:expr;)*) => {
        $($(#[allow(clippy::unnecessary_cast, reason = "one pattern serves each type")]
        impl Convert for $ty {
            fn of($x: Scalar) -> Self { $of }
            fn scalar(self) -> Scalar { let $x = self; $scalar }
        })*)*

        pub fn lay_out(
            dense: &Dense,
            is_written: bool,
            gpu: Option<&Gpu>,
            random: &mut Rng,
        ) -> Box<dyn Laid> {
            match dense.element {
                $($(ElementType::$name => {
                    Box::new(Strided::<$ty>::new(dense, is_written, gpu, random))
                })*)*
                _ => unreachable!("every type is listed"),
            }
        }

        pub fn read_back(output: Output, element: ElementType) -> Dense {
            match element {
                $($(ElementType::$name => dense(&output.into_array::<$ty>().view(), element),)*)*
                _ => unreachable!("every type is listed"),
            }
        }
    };
}

conversions! {
    F32 f32, F64 f64: |x| x.complex().re as Self, Scalar::Float(x as f64);
    F16 f16, Bf16 bf16: |x| Self::from_f64(x.complex().re), Scalar::Float(x.into());
    I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, I64 i64, U64 u64, Usize usize:
        |x| x.integer() as Self, Scalar::Integer(x as i128);
    Bool bool: |x| x.is_true(), Scalar::Bool(x);
    ComplexF32 Complex<f32>, ComplexF64 Complex<f64>:
        |x| Self::new(x.complex().re as _, x.complex().im as _),
        Scalar::Complex(Complex::new(x.re as f64, x.im as f64));
}

fn dense<T: Convert>(array: &ArrayViewD<'_, T>, element: ElementType) -> Dense {
    Dense {
        element,
        shape: array.shape().to_vec(),
        values: array.iter().map(|value| value.scalar()).collect(),
    }
}

/// An operand in memory.
pub trait Laid {
    /// Moves all its memory to the cluster.
    fn share_out(&mut self, spread: &Spread, random: &mut Rng);

    fn input(&mut self) -> Input<'_>;

    /// Its values now. Panics if anything between them has changed.
    fn values(&mut self) -> Dense;
}

struct Strided<T: 'static> {
    memory: Guarded,
    bytes: usize,
    array: ArrayViewMutD<'static, T>,
    /// The array is smaller than this along the axes that have stride 0.
    shape: Vec<usize>,
    element: ElementType,
    is_written: bool,
    /// A copy of all the memory, which the block then uses instead.
    on_gpu: Option<indicial::Tensor<(Dyn,), T, Gpu>>,
    /// The same, with the shape in which it is `stored`.
    on_cluster: Option<Output>,
    stored: Vec<usize>,
}

impl<T: Convert> Strided<T> {
    fn new(dense: &Dense, is_written: bool, gpu: Option<&Gpu>, random: &mut Rng) -> Self {
        let mut values = ArrayD::from_shape_vec(
            &dense.shape[..],
            dense.values.iter().map(|&value| T::of(value)).collect(),
        )
        .expect("it is dense");
        let rank = values.ndim();
        for axis in (0..rank).map(Axis).filter(|_| !is_written) {
            if values.len_of(axis) > 1
                && values.axis_iter(axis).all(|slice| slice == values.index_axis(axis, 0))
            {
                values.collapse_axis(axis, 0);
            }
        }
        let is_plain = random.bool();
        let steps: Vec<isize> = (0..rank)
            .map(|_| if is_plain { 1 } else { [1, 1, 1, -1, 2, -3][random.usize(..6)] })
            .collect();
        let mut order: Vec<usize> = (0..rank).collect();
        if !is_plain {
            random.shuffle(&mut order);
        }
        let spread = |&axis: &usize| {
            (values.shape()[axis] * steps[axis].unsigned_abs())
                .saturating_sub(steps[axis].unsigned_abs() - 1)
        };
        let stored: Vec<usize> = order.iter().map(spread).collect();
        let count = stored.iter().product::<usize>();
        let memory = Guarded::new(count * size_of::<T>(), random.bool());
        // SAFETY: zeroed memory holds valid elements, and the view does not outlive this struct.
        let elements = unsafe { std::slice::from_raw_parts_mut(memory.start.cast::<T>(), count) };
        let inverse: Vec<usize> = (0..rank)
            .map(|axis| order.iter().position(|&other| other == axis).expect("it is a permutation"))
            .collect();
        let mut array = ArrayViewMutD::from_shape(&stored[..], elements)
            .expect("it fits")
            .permuted_axes(inverse);
        array.slice_each_axis_inplace(|axis| Slice::new(0, None, steps[axis.axis.0]));
        array.assign(&values);
        let (bytes, shape, element) = (count * size_of::<T>(), dense.shape.clone(), dense.element);
        let mut laid = Self {
            memory,
            bytes,
            array,
            shape,
            element,
            is_written,
            on_gpu: None,
            on_cluster: None,
            stored,
        };
        // What the GPU refuses stays here, and the block then reports the cause.
        laid.on_gpu = gpu.and_then(|gpu| {
            let all = laid.all().to_vec();
            indicial::Tensor::from_vec([count], all)
                .expect("it has that count")
                .try_to_device(gpu)
                .ok()
        });
        laid
    }

    /// The operand's elements, and those between them.
    fn all(&mut self) -> &mut [T] {
        // SAFETY: this is what `new` allocated, and borrowing `self` keeps its view from use.
        unsafe {
            std::slice::from_raw_parts_mut(self.memory.start.cast(), self.bytes / size_of::<T>())
        }
    }

    fn whole(&self) -> ArrayViewD<'_, T> {
        self.array.broadcast(&self.shape[..]).expect("only collapsed axes differ")
    }
}

impl<T: Convert> Laid for Strided<T> {
    fn share_out(&mut self, spread: &Spread, random: &mut Rng) {
        let stored = self.stored.clone();
        let all = ArrayViewD::from_shape(&stored[..], self.all()).expect("it fits");
        self.on_cluster = spread.share_out(Input::of_view(&all), &stored, random);
    }

    fn input(&mut self) -> Input<'_> {
        let (whole, start) = (self.whole(), self.memory.start.addr());
        let (offset, strides) =
            (whole.as_ptr().addr().wrapping_sub(start) / size_of::<T>(), whole.strides().to_vec());
        let offset = if self.shape.contains(&0) { 0 } else { offset };
        let all = match (self.on_gpu.is_some() || self.on_cluster.is_some(), self.is_written) {
            (false, true) => return Input::of_array_mut(&mut self.array),
            (false, false) => return Input::of_view(&self.whole()),
            (_, true) => self
                .on_cluster
                .as_mut()
                .map(Output::input_mut)
                .or(self.on_gpu.as_mut().map(|all| all.as_writable_operand().0)),
            (_, false) => self
                .on_cluster
                .as_ref()
                .map(Output::input)
                .or(self.on_gpu.as_ref().map(|all| operand(all).checked().0)),
        };
        // SAFETY: a written operand has the strides of a mutable ndarray view.
        unsafe { all.expect("it is on one of them").restrided(offset, &self.shape, &strides) }
    }

    fn values(&mut self) -> Dense {
        if let Some(copy) = self.on_gpu.take() {
            self.all().copy_from_slice(&copy.to_vec());
        }
        if let Some(copy) = self.on_cluster.take() {
            self.all().copy_from_slice(copy.into_array().as_slice().expect("it is row-major"));
        }
        let values = dense(&self.whole(), self.element);
        self.array.fill(T::default());
        // SAFETY: these are the bytes that `new` allocated.
        let bytes = unsafe { std::slice::from_raw_parts(self.memory.start, self.bytes) };
        assert!(
            bytes.iter().all(|&byte| byte == 0),
            "the executor wrote between an operand's elements"
        );
        values
    }
}
