//! The typed query, its parsers and its evaluator.

mod model;

pub use model::*;
