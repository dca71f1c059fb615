//! The typed query, its parsers and its evaluator.
//!
//! [`Options::parse`] turns a request's parameters into a [`Filter`] and an order. [`Matcher`] and [`Rank`] define what
//! those mean. It knows no storage backend and no HTTP.
//!
//! # Guarantees
//!
//! - There is no I/O.
//! - This evaluator defines the right answer. A storage backend may only answer faster, never differently.

mod difference;
mod error;
mod filter;
mod grouping;
mod image;
mod kinds;
pub mod limits;
mod matcher;
mod model;
mod options;
mod order;
mod parameters;
mod path;
mod pattern;
mod rank;
mod selector;
mod terms;
mod time;
mod values;

pub use difference::{Difference, differences};
pub use error::OptionError;
pub use grouping::{Amounts, GroupKey, Grouping, Groups};
pub use image::Image;
pub use matcher::Matcher;
pub use model::*;
pub use options::{IncludeObject, Options, OwnerRoot, OwnerSearch, Paging};
pub use order::parse_order;
pub use pattern::Pattern;
pub use rank::{Rank, created_at, order_needs_body};
pub use selector::{parse_field_selector, parse_label_selector};
pub use terms::{TermTest, terms};
pub use time::parse_moment;

/// The annotation that names the member an object came from.
pub const MEMBER_ANNOTATION: &str = "shadow.clusterpedia.io/cluster-name";
