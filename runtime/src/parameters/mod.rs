//! Values that are made of tensors on one device.

#[cfg(feature = "safetensors")]
pub mod checkpoint;
mod containers;
mod walkers;

pub use self::walkers::to_device;
use self::walkers::{Floats, Shapes};
pub(crate) use self::walkers::{device_of, each_float};
use crate::error::Result;
use crate::{Device, Element, Float, Shape, Tensor};

/// A value that is made of tensors on one device: a model, its gradients, or an optimiser's state.
///
/// It is implemented for [`Tensor`], and for `Vec`, arrays, `Option`, `Box` and tuples of
/// `Parameters`. Derive it for a struct that has exactly one [`Device`] parameter:
///
/// ```
/// use indicial::{Cpu, Device, Dyn, Parameters, Tensor};
///
/// #[derive(Parameters)]
/// struct Net<D: Device = Cpu> {
///     #[parameters(rename = "embed.weight")]
///     words: Tensor<(Dyn, Dyn), f32, D>,
///     layers: Vec<Tensor<(Dyn, Dyn), f32, D>>,
///     #[parameters(skip)]
///     dropout: f32,
/// }
///
/// let net = Net { words: Tensor::ones([9, 4]), layers: vec![Tensor::ones([4, 4])], dropout: 0.1 };
/// assert_eq!(net.to_device(&Cpu).layers[0].shape(), [4, 4]);
/// ```
///
/// The struct gains `to_device` and `try_to_device`, and with the feature `safetensors`,
/// `save(path)` and `load(&weights)`. A tensor's name is its path of fields and positions, joined by
/// dots: `embed.weight` and `layers.0` here. `Option` and `Box` add nothing to it.
///
/// A skipped field is cloned. If its type mentions the device, it must be `Parameters`: it then moves
/// with the others, as a constant whose gradient is 0, and is never stepped, saved or loaded.
/// If this crate has another name, say `#[parameters(crate = "path")]` on the struct.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `Parameters`",
    label = "not a `Tensor`, a container of them, or a struct that derives `Parameters`"
)]
pub trait Parameters: Sized {
    /// Where its tensors are.
    type Device: Device;
    /// The same type on another device.
    type On<E: Device>: Parameters<Device = E>;

    /// Shows a visitor each real float tensor of several values, in step. It passes over skipped
    /// fields.
    ///
    /// # Errors
    ///
    /// If the values differ in a shape or a length. Nothing has then been visited.
    ///
    /// ```
    /// use indicial::{Device, Dyn, Float, Parameters, Shape, Tensor, Visitor, tensor};
    ///
    /// struct SignDescent;
    ///
    /// impl Visitor<1, 1> for SignDescent {
    ///     fn visit<S: Shape, T: Float, D: Device>(
    ///         &mut self,
    ///         _name: &str,
    ///         [w]: [&mut Tensor<S, T, D>; 1],
    ///         [g]: [&Tensor<S, T, D>; 1],
    ///     ) {
    ///         tensor!(w[..] -= 0.25 * sign(g[..]););
    ///     }
    /// }
    ///
    /// let mut net = (Tensor::<(Dyn,)>::ones([2]), Tensor::<(), f64>::ones([]));
    /// let slopes = net.clone();
    /// Parameters::visit([&mut net], [&slopes], &mut SignDescent)?;
    /// assert_eq!((net.0.to_vec(), net.1.item()), (vec![0.75; 2], 0.75));
    /// # Ok::<(), indicial::Error>(())
    /// ```
    fn visit<const W: usize, const R: usize>(
        mut written: [&mut Self; W],
        read: [&Self; R],
        visitor: &mut impl Visitor<W, R>,
    ) -> Result<()> {
        Self::__walk(written.each_mut().map(|own| &mut **own), read, "", &mut Shapes)?;
        Self::__walk(written, read, "", &mut Floats(visitor))
    }

    #[doc(hidden)]
    fn __map<'a, E: Device>(
        this: &'a Self,
        is_constant: bool,
        mapper: &mut impl Mapper<'a, Self::Device, E>,
    ) -> Result<Self::On<E>>;

    /// `__map` onto its own device, which generic code cannot tell gives `Self`.
    #[doc(hidden)]
    fn __rebuild<'a>(
        this: &'a Self,
        mapper: &mut impl Mapper<'a, Self::Device, Self::Device>,
    ) -> Result<Self>;

    #[doc(hidden)]
    fn __walk<const W: usize, const R: usize>(
        written: [&mut Self; W],
        read: [&Self; R],
        name: &str,
        walker: &mut impl Walker<Self::Device, W, R>,
    ) -> Result<()>;
}

/// What [`Parameters::visit`] calls, with `W` tensors that it may write and `R` that it may read.
pub trait Visitor<const W: usize, const R: usize> {
    /// The tensors have one shape, and this dotted `name` in their values.
    fn visit<S: Shape, T: Float, D: Device>(
        &mut self,
        name: &str,
        written: [&mut Tensor<S, T, D>; W],
        read: [&Tensor<S, T, D>; R],
    );
}

/// Makes a tensor on `E` of each on `D`. One that `is_constant` is in a skipped field.
pub trait Mapper<'a, D: Device, E: Device> {
    /// The tensor for one part of the new value.
    fn tensor<S: Shape, T: Element>(
        &mut self,
        tensor: &'a Tensor<S, T, D>,
        is_constant: bool,
    ) -> Result<Tensor<S, T, E>>;
}

/// Sees each tensor that is not skipped, in several values at once.
pub trait Walker<D: Device, const W: usize, const R: usize> {
    /// Takes the tensors that have one name.
    fn tensors<S: Shape, T: Element>(
        &mut self,
        name: &str,
        written: [&mut Tensor<S, T, D>; W],
        read: [&Tensor<S, T, D>; R],
    ) -> Result<()>;
}

/// Maps one field. As a function, it has rustc report a field that is not `Parameters` at that field.
pub fn map<'a, P: Parameters, E: Device>(
    this: &'a P,
    is_constant: bool,
    mapper: &mut impl Mapper<'a, P::Device, E>,
) -> Result<P::On<E>> {
    P::__map(this, is_constant, mapper)
}

/// Walks the `part` of the values that are called `name`.
pub fn walk<P: Parameters, const W: usize, const R: usize>(
    written: [&mut P; W],
    read: [&P; R],
    (name, part): (&str, &str),
    walker: &mut impl Walker<P::Device, W, R>,
) -> Result<()> {
    P::__walk(written, read, &dotted(name, part), walker)
}

pub(crate) fn dotted(name: &str, part: &str) -> String {
    [name, if name.is_empty() || part.is_empty() { "" } else { "." }, part].concat()
}

/// A name as a message shows it. A lone tensor has none.
pub(crate) fn quoted(name: &str) -> String {
    if name.is_empty() { "the parameter".to_owned() } else { format!("`{name}`") }
}
