//! The `model.safetensors.index.json` of a checkpoint that is split into several files.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path};

use serde_json::Value;

use super::file::foreign;

/// The names of the tensors in each shard. A shard's path is relative to the index's folder.
pub fn read(path: &Path) -> io::Result<BTreeMap<String, Vec<String>>> {
    const WHAT: &str = "the index of a safetensors checkpoint";
    let text = std::fs::read(path)?;
    let mut index: Value = serde_json::from_slice(&text)
        .map_err(|cause| io::Error::other(format!("{}; as JSON, {cause}", foreign(WHAT, &text))))?;
    let map = index.get_mut("weight_map").map(Value::take).unwrap_or_default();
    let map: BTreeMap<String, String> = serde_json::from_value(map).map_err(|_| {
        io::Error::other(format!("it is not {WHAT}: it has no `weight_map` from tensors to files"))
    })?;
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for (tensor, shard) in map {
        let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(&shard).components().all(descends) {
            return Err(io::Error::other(format!("its shard `{shard}` is outside its folder")));
        }
        shards.entry(shard).or_default().push(tensor);
    }
    Ok(shards)
}
