//! Write Moorline plugins in Rust.

pub mod json;
