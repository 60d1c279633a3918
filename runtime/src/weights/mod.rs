//! Named tensors in a safetensors file, or in several that an index lists.

mod dtypes;
mod file;
mod index;
mod save;

use std::any::Any;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use half::{bf16, f16};
use indicial_ir::{Class, ElementType};
use ndarray::ArrayD;
use safetensors::tensor::Dtype;

use self::dtypes::{byte_values, element_of, stored_as};
use self::file::{Entry, Header, Shard};
use self::save::{Named, write};
use crate::element::{Stored, with_element};
use crate::error::Result;
use crate::{AnyTensor, Element, Error, Shape, Tensor, memory, shape};
use indicial_compiler::math::sticky;

/// An open safetensors checkpoint. Tensors are read from it when they are asked for.
///
/// If a file is overwritten in place meanwhile, later reads are errors; its length and time of
/// modification tell. One that is replaced, as by [`save`](Self::save), still gives its old tensors.
///
/// ```
/// use indicial::{Tensor, Weights, dims};
///
/// dims! { In = 3; Out = 2; }
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("layer.safetensors");
/// let w = Tensor::<(In, Out)>::full([3, 2], 0.5);
/// Weights::save(&path, [("w", &w)])?;
///
/// let weights = Weights::open(&path)?;
/// assert_eq!(weights.names(), ["w"]);
/// assert_eq!(weights.get::<(In, Out), f64>("w")?[[2, 1]], 0.5);
/// assert!(weights.get::<(Out, In), f32>("w").is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Weights {
    path: PathBuf,
    shards: Vec<Shard>,
    /// Each with the number of its shard.
    tensors: BTreeMap<String, (usize, Entry)>,
    metadata: BTreeMap<String, String>,
}

/// A tensor that is yet to be read.
#[derive(Clone, Copy)]
struct Unread<'a> {
    shard: &'a Shard,
    entry: &'a Entry,
    dtype: Dtype,
}

impl Weights {
    /// Opens a file and reads its list of tensors. A path that ends in `.json`, such as
    /// `model.safetensors.index.json`, is the index of a sharded checkpoint, and opens every shard.
    ///
    /// # Errors
    ///
    /// If a file cannot be read, is not safetensors, or is shorter or longer than its header says,
    /// or if a shard lacks a tensor that the index puts there.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (tensors, metadata) = Default::default();
        let mut weights = Self { path: path.to_owned(), shards: Vec::new(), tensors, metadata };
        // A safetensors file may have any name.
        let outcome = match weights.add_shard(path, None) {
            Err(_) if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json")) => {
                weights.add_indexed_shards(path)
            }
            outcome => outcome,
        };
        outcome
            .map(|()| weights)
            .map_err(|cause| Error::new(format_args!("cannot open `{}`: {cause}", path.display())))
    }

    fn add_indexed_shards(&mut self, index: &Path) -> io::Result<()> {
        index::read(index)?.into_iter().try_for_each(|(shard, names)| {
            self.add_shard(&index.with_file_name(&shard), Some(names))
                .map_err(|cause| io::Error::other(format!("its shard `{shard}`: {cause}")))
        })
    }

    /// Takes the tensors that are `listed`, or all if there is no list.
    fn add_shard(&mut self, path: &Path, listed: Option<Vec<String>>) -> io::Result<()> {
        let (shard, Header { mut tensors, mut metadata }) = Shard::open(path)?;
        for name in listed.unwrap_or_else(|| tensors.keys().cloned().collect()) {
            let lacks = || io::Error::other(format!("it has no tensor `{name}`"));
            let entry = tensors.remove(&name).ok_or_else(lacks)?;
            self.tensors.insert(name, (self.shards.len(), entry));
        }
        metadata.append(&mut self.metadata);
        self.metadata = metadata;
        self.shards.push(shard);
        Ok(())
    }

    /// The names of its tensors, sorted.
    pub fn names(&self) -> Vec<&str> {
        self.tensors.keys().map(String::as_str).collect()
    }

    /// The header's `__metadata__`, such as `"format": "pt"`. A sharded checkpoint has the entries
    /// of all its shards; where they differ, that of the first by name.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// Reads a tensor with whatever shape and type it has.
    ///
    /// # Errors
    ///
    /// If there is no such tensor, its type is not an [`Element`], or it cannot be read.
    pub fn any(&self, name: &str) -> Result<AnyTensor> {
        self.with_tensor(name, |tensor| match element_of(tensor.dtype) {
            Some(stored) => {
                with_element!(stored, T => Ok(AnyTensor::new(tensor.read::<T>()?, &[])))
            }
            None => Err(Error::new(format_args!(
                "its type {} is no element type; `get` converts it to a float",
                tensor.dtype
            ))),
        })
    }

    /// Reads a tensor of a known shape. Any real float type converts to any other, and so do
    /// `F8_E4M3` and `F8_E5M2`.
    ///
    /// # Errors
    ///
    /// If there is no such tensor, it cannot be read, its shape does not fit `S`, or its type is
    /// not `T` and does not convert.
    pub fn get<S: Shape, T: Element>(&self, name: &str) -> Result<Tensor<S, T>> {
        self.with_tensor(name, |tensor| {
            shape::check::<S>(&tensor.entry.shape)?;
            Tensor::checked(if element_of(tensor.dtype) == Some(stored_as(T::ELEMENT_TYPE)) {
                tensor.read::<T>()?
            } else {
                *tensor.read_converted(T::ELEMENT_TYPE)?.downcast().expect("it is of `T`")
            })
        })
    }

    fn with_tensor<R>(&self, name: &str, read: impl FnOnce(Unread<'_>) -> Result<R>) -> Result<R> {
        let Some((shard, entry)) = self.tensors.get(name) else {
            let path = self.path.display();
            return Err(Error::new(format_args!("`{path}` has no tensor `{name}`")));
        };
        let shard = &self.shards[*shard];
        let unsupported = |dtype: &dyn fmt::Display| {
            Error::new(format_args!("its type {dtype} is not supported"))
        };
        let outcome = match entry.dtype {
            Ok(dtype) if element_of(dtype).is_some() || byte_values(dtype).is_some() => {
                read(Unread { shard, entry, dtype })
            }
            Ok(dtype) => Err(unsupported(&dtype)),
            Err(ref name) => Err(unsupported(name)),
        };
        let path = shard.path.display();
        outcome.map_err(|cause| Error::new(format_args!("tensor `{name}` in `{path}`: {cause}")))
    }

    /// Writes `(name, tensor)` pairs as standard safetensors; `usize` is stored as `U64`.
    ///
    /// Each tensor is a [`Tensor`], a [`TensorView`](crate::TensorView), an [`AnyTensor`] or a
    /// reference to one, on the CPU: call `to_cpu` on the others first. The file is replaced in one
    /// step, so a failure leaves an old one whole.
    ///
    /// # Errors
    ///
    /// If a name is repeated or reserved, a tensor holds `Complex<f64>`, which the format lacks,
    /// or the file cannot be written.
    pub fn save(
        path: impl AsRef<Path>,
        named_tensors: impl IntoIterator<Item: Named>,
    ) -> Result<()> {
        let (path, tensors) = (path.as_ref(), named_tensors.into_iter().collect::<Vec<_>>());
        let entries: Vec<_> = tensors.iter().map(Named::entry).collect();
        write(path, &entries)
            .map_err(|cause| Error::new(format_args!("cannot save `{}`: {cause}", path.display())))
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Weights")
            .field("path", &self.path)
            .field("names", &self.names())
            .finish_non_exhaustive()
    }
}

impl Unread<'_> {
    fn read<T: Element>(self) -> Result<ArrayD<T>> {
        let Entry { shape, bytes, .. } = self.entry;
        let (mut elements, count) = memory::reserve::<T>(shape)?;
        if (count * size_of::<T>()) as u64 != bytes.end - bytes.start || cfg!(target_endian = "big")
        {
            return Err(Error::new("its layout does not match this machine's"));
        }
        let room = &mut elements.spare_capacity_mut()[..count];
        room.fill(std::mem::MaybeUninit::zeroed());
        // SAFETY: the room is initialised, and is not yet claimed to hold elements.
        let bytes = unsafe {
            std::slice::from_raw_parts_mut(room.as_mut_ptr().cast::<u8>(), size_of_val(room))
        };
        self.shard.read(self.entry, bytes).map_err(Error::new)?;
        if T::ELEMENT_TYPE == ElementType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        // SAFETY: any bytes are a valid element, except of `bool`, whose bytes are now 0 or 1.
        unsafe { elements.set_len(count) };
        ArrayD::from_shape_vec(&shape[..], elements).map_err(Error::new)
    }

    /// An `ArrayD` of `wanted`. Not generic, so that its loops are optimised with this crate.
    fn read_converted(self, wanted: ElementType) -> Result<Box<dyn Any>> {
        let stored = element_of(self.dtype);
        match (stored, byte_values(self.dtype)) {
            _ if !stored.into_iter().chain([wanted]).all(|ty| Class::Float.contains(ty)) => {
                let stored = stored.map_or_else(|| self.dtype.to_string(), |ty| ty.to_string());
                Err(Error::new(format_args!("it holds `{stored}`, not `{wanted}`")))
            }
            (_, Some(values)) => convert(&self.read()?, |x: u8| values[usize::from(x)], wanted),
            (Some(ElementType::F16), _) => {
                convert(&self.read()?, |x: f16| x.to_compute().into(), wanted)
            }
            (Some(ElementType::Bf16), _) => {
                convert(&self.read()?, |x: bf16| x.to_compute().into(), wanted)
            }
            (Some(ElementType::F32), _) => convert(&self.read()?, |x: f32| x.into(), wanted),
            _ => convert(&self.read()?, |x: f64| x, wanted),
        }
    }
}

fn convert<F: Copy>(
    from: &ArrayD<F>,
    widen: impl Fn(F) -> f64,
    wanted: ElementType,
) -> Result<Box<dyn Any>> {
    match wanted {
        ElementType::F16 => map(from, |x| f16::from_compute(sticky(widen(x)))),
        ElementType::Bf16 => map(from, |x| bf16::from_compute(sticky(widen(x)))),
        ElementType::F32 => map(from, |x| widen(x) as f32),
        _ => map(from, widen),
    }
}

/// `mapv`, but with an error if the result cannot be allocated.
fn map<F: Copy, T: Element>(from: &ArrayD<F>, each: impl Fn(F) -> T) -> Result<Box<dyn Any>> {
    let (mut elements, _) = memory::reserve(from.shape())?;
    elements.extend(from.as_slice().expect("it was read row-major").iter().copied().map(each));
    Ok(Box::new(ArrayD::from_shape_vec(from.shape(), elements).map_err(Error::new)?))
}
