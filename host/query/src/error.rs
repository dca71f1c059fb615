//! The error for an option that cannot be used.

/// An option that is malformed, too large or not supported. It is the caller's mistake.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid {option}: {problem}")]
pub struct OptionError {
    /// The URL parameter or search label.
    pub option: String,
    /// The cause and the fix.
    pub problem: String,
}

impl OptionError {
    pub fn new(option: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { option: option.into(), problem: problem.into() }
    }
}

/// A caller's text as a message may repeat it: quoted, short and without control characters.
pub(crate) fn quoted(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(80)];
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}
