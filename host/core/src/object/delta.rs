//! One version of an object as a delta against another: a format byte, then a zstd frame with that as its dictionary.

use std::cell::RefCell;

use zstd::zstd_safe::{CCtx, DCtx, compress_bound};

use super::body::{self, BodyError};

const FORMAT: u8 = 1;
/// Lower levels miss too many matches in a dictionary that has not been prepared.
const LEVEL: i32 = 1;

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// Empty if the two are the same.
pub fn between(base: &[u8], json: &[u8]) -> Vec<u8> {
    if base == json {
        return Vec::new();
    }
    let mut frame = Vec::with_capacity(compress_bound(json.len()));
    COMPRESSOR
        .with_borrow_mut(|compressor| compressor.compress_using_dict(&mut frame, json, base, LEVEL))
        .expect("the buffer is sized for the worst case");
    [&[FORMAT], frame.as_slice()].concat()
}

pub fn apply(base: Vec<u8>, delta: &[u8]) -> Result<Vec<u8>, BodyError> {
    if delta.is_empty() {
        return Ok(base);
    }
    let (frame, mut json) = body::frame_and_buffer(delta, FORMAT)?;
    let applied =
        DECOMPRESSOR.with_borrow_mut(|it| it.decompress_using_dict(&mut json, frame, &base));
    applied.map(|_| json).map_err(|_| BodyError::Damaged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delta_is_small_and_gives_its_version_back() {
        let base = format!("{:?}", Vec::from_iter((0..500).map(|it| it * 7919 % 1000)));
        let json = base.replacen("919", "changed", 1);
        let delta = between(base.as_bytes(), json.as_bytes());
        assert!(delta.len() < 60, "{} bytes", delta.len());
        assert_eq!(apply(base.clone().into(), &delta).unwrap(), json.as_bytes());
        assert_eq!(apply(base.into(), &[2, 0]), Err(BodyError::Newer(2)));
    }
}
