//! The stored form of an object: a format byte, then one zstd frame.
//!
//! The dictionary is fixed text in Kubernetes' own phrasing. One trained on users' objects would pack tighter, but
//! would keep values on disk after a filter had erased them.

use std::cell::RefCell;
use std::sync::LazyLock;

use zstd::bulk::{Compressor, Decompressor};
use zstd::dict::{DecoderDictionary, EncoderDictionary};

use super::MAX_OBJECT_BYTES;

const FORMAT: u8 = 1;
const DICTIONARY: &[u8] = include_bytes!("dictionary-1.txt");
/// Level 1 builds a Huffman table for each object, which saves a ninth of the size and takes half as long again.
const LEVEL: i32 = -1;

/// Room for what is spliced in on the way out, so that it costs no second allocation.
const HEADROOM: usize = 48;

static ENCODING: LazyLock<EncoderDictionary<'static>> =
    LazyLock::new(|| EncoderDictionary::copy(DICTIONARY, LEVEL));
static DECODING: LazyLock<DecoderDictionary<'static>> =
    LazyLock::new(|| DecoderDictionary::copy(DICTIONARY));

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> =
        RefCell::new(Compressor::with_prepared_dictionary(&ENCODING).expect("the dictionary is valid"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> =
        RefCell::new(Decompressor::with_prepared_dictionary(&DECODING).expect("the dictionary is valid"));
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BodyError {
    #[error("a stored object has format {0}, from a newer version of Moorline; upgrade Moorline")]
    Newer(u8),
    #[error("a stored object is damaged; remove the database to have it rebuilt from the members")]
    Damaged,
}

pub fn pack(json: &[u8]) -> Vec<u8> {
    let frame = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(json));
    [&[FORMAT], frame.expect("the buffer is sized for the worst case").as_slice()].concat()
}

pub fn unpack(body: &[u8]) -> Result<Vec<u8>, BodyError> {
    let (frame, mut json) = frame_and_buffer(body, FORMAT)?;
    let unpacked = DECOMPRESSOR
        .with_borrow_mut(|decompressor| decompressor.decompress_to_buffer(frame, &mut json));
    unpacked.map(|_| json).map_err(|_| BodyError::Damaged)
}

/// What follows the format byte, and room for its content.
pub(super) fn frame_and_buffer(stored: &[u8], format: u8) -> Result<(&[u8], Vec<u8>), BodyError> {
    let frame = match stored {
        [own, frame @ ..] if *own == format => frame,
        [newer, ..] if *newer > format => return Err(BodyError::Newer(*newer)),
        _ => return Err(BodyError::Damaged),
    };
    let size = zstd::zstd_safe::get_frame_content_size(frame)
        .ok()
        .flatten()
        .and_then(|size| usize::try_from(size).ok());
    let size = size.filter(|&size| size <= 2 * MAX_OBJECT_BYTES).ok_or(BodyError::Damaged)?;
    Ok((frame, Vec::with_capacity(size + HEADROOM)))
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn the_dictionary_of_format_1_never_changes() {
        assert_eq!(hex::encode(&Sha256::digest(DICTIONARY)[..8]), "a636759573fa9965");
    }

    #[test]
    fn a_body_that_is_not_ours_is_refused() {
        let body = pack(br#"{"kind":"Pod"}"#);
        assert_eq!(unpack(&body).unwrap(), br#"{"kind":"Pod"}"#);
        assert_eq!(unpack(&body[..body.len() - 2]), Err(BodyError::Damaged));
        assert_eq!(unpack(&[]), Err(BodyError::Damaged));
        assert_eq!(unpack(&[2, 0]), Err(BodyError::Newer(2)));
    }
}
