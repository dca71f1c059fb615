//! Looks for Secrets' values in the host's files, also inside compressed objects, whether a row still refers to
//! them or not.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use zstd::bulk::Decompressor;

use super::kinds::CONFIDENTIAL;

const DICTIONARY: &[u8] = include_bytes!("../../../host/core/src/object/dictionary-1.txt");
const FRAME_START: [u8; 4] = zstd::zstd_safe::MAGICNUMBER.to_le_bytes();
const MAX_OBJECT_BYTES: usize = 1 << 20;

pub fn check(files: &[PathBuf]) -> Result<()> {
    let forms = [CONFIDENTIAL.to_owned(), BASE64_STANDARD.encode(CONFIDENTIAL)];
    let leaks =
        |bytes: &[u8]| forms.iter().any(|form| memmem::find(bytes, form.as_bytes()).is_some());
    let redacted = BASE64_STANDARD.encode("REDACTED");
    let mut decompressor = Decompressor::with_dictionary(DICTIONARY)?;
    let mut object = Vec::with_capacity(MAX_OBJECT_BYTES);
    let mut has_seen_a_secret = false;
    for file in files {
        let bytes = match fs::read(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            read => read.with_context(|| format!("reading {}", file.display()))?,
        };
        for start in memmem::find_iter(&bytes, &FRAME_START) {
            let Ok(length) = zstd::zstd_safe::find_frame_compressed_size(&bytes[start..]) else {
                continue;
            };
            object.clear();
            if decompressor.decompress_to_buffer(&bytes[start..start + length], &mut object).is_ok()
            {
                ensure!(
                    !leaks(&object),
                    "a compressed object in {} has a Secret's value",
                    file.display()
                );
                has_seen_a_secret |= memmem::find(&object, redacted.as_bytes()).is_some();
            }
        }
        ensure!(!leaks(&bytes), "{} has a Secret's value as text", file.display());
    }
    ensure!(has_seen_a_secret, "no stored Secret could be unpacked, so a leak would not show");
    Ok(())
}
