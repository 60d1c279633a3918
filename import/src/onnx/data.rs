//! The elements of a constant tensor, from the model or from a file beside it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path};

use prost::bytes::Bytes;

use super::proto;
use crate::element::{Element, Number, Onnx};
use crate::error::{Error, Result, fail, quoted, require};

const EXTERNAL: i32 = 1;

pub struct Data {
    pub element: Element,
    pub shape: Vec<usize>,
    /// Row-major and little-endian.
    pub bytes: Bytes,
}

impl Data {
    /// `model` is the path of the file that holds `tensor`.
    pub fn read(tensor: &proto::Tensor, model: &Path) -> Result<Self> {
        let (element, dims) = (Element::from_onnx(tensor.data_type.into())?, &tensor.dims);
        let shape: Option<Vec<usize>> = dims.iter().map(|&size| size.try_into().ok()).collect();
        let wanted = shape.as_ref().and_then(|shape| {
            shape.iter().try_fold(element.bytes(), |bytes, &size| bytes.checked_mul(size))
        });
        let (Some(shape), Some(wanted)) = (shape, wanted) else {
            fail!("its shape {dims:?} is impossible")
        };
        let mut bytes = match &tensor.raw_data {
            _ if tensor.data_location == EXTERNAL => external(tensor, model, wanted)?,
            Some(raw) if !raw.is_empty() => raw.clone(),
            _ => listed(tensor, element).into(),
        };
        let found = bytes.len();
        require!(
            found == wanted,
            "its shape {dims:?} of `{element}` needs {wanted} bytes, but it has {found}"
        );
        if element == Element::Bool {
            bytes = bytes.iter().map(|&byte| u8::from(byte != 0)).collect();
        }
        Ok(Self { element, shape, bytes })
    }

    pub fn numbers(&self) -> impl ExactSizeIterator<Item = Number> {
        self.bytes.chunks_exact(self.element.bytes()).map(|bytes| self.element.decode(bytes))
    }
}

/// The elements in the typed fields, where a narrow one is the low bytes of a wide one.
fn listed(tensor: &proto::Tensor, element: Element) -> Vec<u8> {
    let low = |bits: u64| bits.to_le_bytes().into_iter().take(element.bytes());
    match element {
        Element::F32 => tensor.float_data.iter().flat_map(|value| value.to_le_bytes()).collect(),
        Element::F64 => tensor.double_data.iter().flat_map(|value| value.to_le_bytes()).collect(),
        Element::I64 => tensor.int64_data.iter().flat_map(|value| value.to_le_bytes()).collect(),
        Element::U32 | Element::U64 => {
            tensor.uint64_data.iter().flat_map(|&value| low(value)).collect()
        }
        _ => tensor.int32_data.iter().flat_map(|&value| low(value as u64)).collect(),
    }
}

fn external(tensor: &proto::Tensor, model: &Path, wanted: usize) -> Result<Bytes> {
    let entry = |key: &str| {
        tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    };
    let number = |key: &str| {
        let bad = |text: &str| {
            Error::new(format_args!("the {key} of its external data is {}", quoted(text)))
        };
        entry(key).map(|text| text.parse::<u64>().map_err(|_| bad(text))).transpose()
    };
    let Some(location) = entry("location") else { fail!("its external data has no location") };
    let (offset, length) = (number("offset")?.unwrap_or(0), number("length")?);
    let read = || {
        let mut file = open_beside(model, Path::new(location))?;
        let held = file.metadata()?.len().saturating_sub(offset);
        let found = length.unwrap_or(held);
        if found != wanted as u64 || held < found {
            let found = if found == wanted as u64 { held } else { found };
            return Err(io::Error::other(format!(
                "its shape needs {wanted} bytes at offset {offset}, but there are {found}"
            )));
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(wanted)?;
        file.seek(SeekFrom::Start(offset))?;
        file.take(found).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    };
    read().map_err(|error| {
        Error::new(error).within(format_args!("external data {}", quoted(location)))
    })
}

/// Refuses to leave the model's folder, by a path or by a link. A model that is itself a link, as
/// in a download cache, also has the folder of its target.
fn open_beside(model: &Path, location: &Path) -> io::Result<File> {
    let outside = || io::Error::other("it is outside the model's folder");
    if !location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(outside());
    }
    let folder = std::path::absolute(model)?.with_file_name("").canonicalize()?;
    let path = folder.join(location).canonicalize()?;
    if !path.starts_with(folder) && path.parent() != model.canonicalize()?.parent() {
        return Err(outside());
    }
    // Opening a pipe could wait for ever.
    if path.is_file() { File::open(path) } else { Err(io::Error::other("it is not a file")) }
}
