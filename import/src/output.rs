//! Writes the two files, or neither.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::element::Onnx;
use crate::error::{Error, Result};
use crate::onnx::Data;
use crate::program::Program;

const FILES: [&str; 2] = ["model.safetensors", "model.rs"];

pub fn write(folder: &Path, source: &str, program: &Program) -> Result<()> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let missing: Vec<_> =
        folder.ancestors().take_while(|path| path.symlink_metadata().is_err()).collect();
    fs::create_dir_all(folder).and_then(|()| replace(folder, source, program)).map_err(|error| {
        // Only an empty folder can be removed, so this loses nothing.
        missing.iter().for_each(|path| drop(fs::remove_dir(path)));
        Error::new(error)
    })
}

fn replace(folder: &Path, source: &str, program: &Program) -> io::Result<()> {
    if let Some(name) = FILES.iter().find(|name| folder.join(name).is_dir()) {
        return Err(io::Error::other(format!("`{name}` is a folder")));
    }
    let staging = tempfile::Builder::new().prefix(".importing").tempdir_in(folder)?;
    let [(new_weights, weights), (new_module, module)] =
        FILES.map(|name| (staging.path().join(name), folder.join(name)));
    let mut file = File::create(&new_module)?;
    file.write_all(source.as_bytes())?;
    file.sync_all()?;
    let tensors = program.weights().map(|(_, key, data)| (key, data));
    safetensors::serialize_to_file(tensors, None, &new_weights).map_err(io::Error::other)?;
    File::options().write(true).open(&new_weights)?.sync_all()?;
    fs::set_permissions(&new_weights, file.metadata()?.permissions())?;
    drop(file);

    let old_weights = staging.path().join("old");
    let had_weights = match fs::rename(&weights, &old_weights) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => false,
        outcome => outcome.map(|()| true)?,
    };
    let Err(error) =
        fs::rename(new_weights, &weights).and_then(|()| fs::rename(new_module, module))
    else {
        return Ok(());
    };
    if !had_weights {
        drop(fs::remove_file(weights));
    } else if fs::rename(&old_weights, weights).is_err() {
        let _ = staging.keep();
        return Err(io::Error::other(format!(
            "{error}; the earlier weights are now `{}`",
            old_weights.display()
        )));
    }
    Err(error)
}

impl safetensors::View for &Data {
    fn dtype(&self) -> safetensors::Dtype {
        self.element.dtype()
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self.bytes)
    }

    fn data_len(&self) -> usize {
        self.bytes.len()
    }
}
