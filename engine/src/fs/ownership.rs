//! Whether a folder is still its writer's.
//!
//! A lock does not show that. The folder can be moved or deleted under it, and some file systems
//! grant it twice. So the writer also looks whether its path, manifest and logs are as it left them.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::{Directory, FileName, MANIFEST};

/// The end of a manifest holds its checksum.
const TAIL_BYTES: usize = 24;

/// What the writer last read or wrote. The default is for a folder with no manifest yet.
#[derive(Default)]
pub(super) struct Ownership {
    manifest_tail: Option<Vec<u8>>,
    logs: Vec<FileName>,
}

impl Ownership {
    pub fn new(manifest: &[u8], logs: Vec<FileName>) -> Self {
        let tail = &manifest[manifest.len().saturating_sub(TAIL_BYTES)..];
        Self { manifest_tail: Some(tail.to_vec()), logs }
    }

    /// A question that the system fails to answer, as when descriptors run out, proves nothing.
    pub fn is_lost(&self, directory: &dyn Directory, path: &Path) -> bool {
        let is_denied = |answer: io::Result<bool>| answer.is_ok_and(|yes| !yes);
        is_denied(directory.is_at(path))
            || is_denied(self.has_our_manifest(directory))
            || self.logs.iter().any(|log| is_denied(directory.contains(&log.to_string())))
    }

    fn has_our_manifest(&self, directory: &dyn Directory) -> io::Result<bool> {
        let file = match directory.open(MANIFEST) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(self.manifest_tail.is_none());
            }
            opened => opened?,
        };
        let size_bytes = file.size_bytes()?;
        let mut tail = vec![0; TAIL_BYTES.min(size_bytes as usize)];
        file.read_at(size_bytes - tail.len() as u64, &mut tail)?;
        Ok(self.manifest_tail == Some(tail))
    }
}
