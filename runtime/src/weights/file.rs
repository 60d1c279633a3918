//! One open safetensors file: its header, and reads that notice if it has been overwritten.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use safetensors::tensor::Dtype;
use serde_json::{Map, Value};

/// The format's own limit.
const LARGEST_HEADER: u64 = 100_000_000;
/// The header follows its length, which has this many bytes.
const PREFIX: u64 = 8;
/// How much of a foreign file a message quotes.
const QUOTED_BYTES: u64 = 48;

pub struct Shard {
    pub path: PathBuf,
    file: Mutex<File>,
    stamp: Stamp,
    data_start: u64,
}

pub struct Header {
    pub tensors: BTreeMap<String, Entry>,
    pub metadata: BTreeMap<String, String>,
}

pub struct Entry {
    /// The type, or its name if it is newer than this crate.
    pub dtype: Result<Dtype, String>,
    pub shape: Vec<usize>,
    /// Counted from the end of the header.
    pub bytes: Range<u64>,
}

/// What a write changes, and a rename or a replacement of the file's name does not.
#[derive(PartialEq)]
struct Stamp {
    length: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self { length: metadata.len(), modified: metadata.modified().ok() })
    }

    /// File systems keep coarse time, so a write soon after the last could leave the stamp as it
    /// is. This waits until none can.
    fn outlast(&self) {
        let Some(modified) = self.modified else { return };
        let is_whole = modified.duration_since(UNIX_EPOCH).is_ok_and(|t| t.subsec_nanos() == 0);
        let tick = Duration::from_millis(if is_whole { 2000 } else { 20 });
        if let Ok(age) = modified.elapsed() {
            std::thread::sleep(tick.saturating_sub(age));
        }
    }
}

impl Shard {
    pub fn open(path: &Path) -> io::Result<(Self, Header)> {
        let mut file = File::open(path)?;
        let stamp = Stamp::of(&file)?;
        stamp.outlast();
        let text = header_text(&mut file, stamp.length)?;
        let header = Header::parse(&text).map_err(|cause| {
            io::Error::other(format!("its header is not that of a safetensors file: {cause}"))
        })?;
        let data_start = PREFIX + text.len() as u64;
        header.check_ranges(stamp.length - data_start)?;
        Ok((Self { path: path.to_owned(), file: Mutex::new(file), stamp, data_start }, header))
    }

    /// Fills `bytes` from the start of a tensor.
    pub fn read(&self, entry: &Entry, bytes: &mut [u8]) -> io::Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.data_start + entry.bytes.start))?;
        let outcome = file.read_exact(bytes);
        // Checking afterwards catches a write during the read too.
        if Stamp::of(&file)? != self.stamp {
            return Err(io::Error::other(
                "the file has changed since it was opened; open it again",
            ));
        }
        outcome
    }
}

/// Says what a file is not, and how it starts.
pub fn foreign(what: &str, start: &[u8]) -> io::Error {
    let quoted = start[..start.len().min(QUOTED_BYTES as usize)].escape_ascii();
    io::Error::other(format!("it is not {what}: it starts with `{quoted}`"))
}

fn header_text(file: &mut File, length: u64) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    file.take(QUOTED_BYTES).read_to_end(&mut start)?;
    let Some((prefix, text)) = start.split_first_chunk() else {
        return Err(io::Error::other(format!(
            "it is truncated, or is not a safetensors file: it has only {length} bytes"
        )));
    };
    let header_length = u64::from_le_bytes(*prefix);
    let is_object = text.trim_ascii_start().first().is_none_or(|&byte| byte == b'{');
    if header_length > LARGEST_HEADER || !is_object {
        return Err(foreign("a safetensors file", &start));
    } else if PREFIX + header_length > length {
        return Err(io::Error::other(format!(
            "it is truncated in its header, which has {header_length} bytes: it has {length}"
        )));
    }
    let mut text = vec![0; header_length as usize];
    file.seek(SeekFrom::Start(PREFIX))?;
    file.read_exact(&mut text).map(|()| text)
}

impl Header {
    /// safetensors' own parser refuses a whole file for one type that it does not know.
    fn parse(text: &[u8]) -> io::Result<Self> {
        let mut entries: Map<String, Value> = serde_json::from_slice(text)?;
        let metadata = entries.remove("__metadata__").unwrap_or_default();
        let metadata: Option<_> = serde_json::from_value(metadata)?;
        let tensors = entries.into_iter().map(|(name, fields)| match Entry::parse(&fields) {
            Some(entry) => Ok((name, entry)),
            None => Err(io::Error::other(format!("tensor `{name}` is described as {fields}"))),
        });
        let tensors = tensors.collect::<io::Result<_>>()?;
        Ok(Self { tensors, metadata: metadata.unwrap_or_default() })
    }

    /// Requires that the tensors cover the `found` bytes of data, with no gap or overlap.
    fn check_ranges(&self, found: u64) -> io::Result<()> {
        let mut tensors: Vec<_> = self.tensors.iter().collect();
        tensors.sort_by_key(|(_, entry)| (entry.bytes.start, entry.bytes.end));
        let wanted = tensors.last().map_or(0, |(_, entry)| entry.bytes.end);
        let mut end = 0;
        for (name, Entry { bytes, .. }) in tensors {
            if bytes.start != std::mem::replace(&mut end, bytes.end) {
                return Err(io::Error::other(format!(
                    "tensor `{name}` does not start where the one before it ends"
                )));
            } else if end > found {
                return Err(io::Error::other(format!(
                    "it is truncated in tensor `{name}`: it has {found} of {wanted} bytes of data"
                )));
            }
        }
        if found > wanted {
            return Err(io::Error::other(format!(
                "it has {found} bytes of data, but its header describes {wanted}"
            )));
        }
        Ok(())
    }
}

impl Entry {
    /// None if a field is missing, or the shape does not fill the bytes.
    fn parse(fields: &Value) -> Option<Self> {
        let field = |name: &str| fields.get(name).cloned();
        let shape: Vec<usize> = serde_json::from_value(field("shape")?).ok()?;
        let (start, end): (u64, u64) = serde_json::from_value(field("data_offsets")?).ok()?;
        let name = fields.get("dtype")?.as_str()?;
        let dtype = serde_json::from_value::<Dtype>(name.into()).map_err(|_| name.to_owned());
        let bits = u128::from(end.checked_sub(start)?) * 8;
        let fills = |dtype: &Dtype| {
            let width = dtype.bitsize() as u128;
            shape.iter().fold(width, |bits, &size| bits.saturating_mul(size as u128)) == bits
        };
        dtype.as_ref().map_or(true, fills).then_some(Self { dtype, shape, bytes: start..end })
    }
}
