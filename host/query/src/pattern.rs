//! Tests of a text for a part, a start or a regular expression.

use regex::{Regex, RegexBuilder};

use crate::error::quoted;
use crate::limits;

/// Bounds the time to build a regular expression, and the time for each byte that it reads.
const MAX_COMPILED_BYTES: usize = 512 << 10;

#[derive(Clone, Debug)]
pub struct Pattern {
    /// One of [`Self::OPERATORS`].
    pub operator: &'static str,
    pub text: String,
    regex: Regex,
}

impl Pattern {
    /// For a part, a start and a regular expression.
    pub(crate) const OPERATORS: [&str; 3] = ["*=", "^=", "~="];

    pub(crate) fn new(operator: &'static str, text: String) -> Result<Self, String> {
        if text.len() > limits::PATTERN_BYTES {
            return Err(format!(
                "a pattern is longer than {} bytes; shorten it",
                limits::PATTERN_BYTES
            ));
        }
        let source = match operator {
            "*=" => regex::escape(&text),
            "^=" => format!("^{}", regex::escape(&text)),
            _ => text.clone(),
        };
        let built = RegexBuilder::new(&source).size_limit(MAX_COMPILED_BYTES).build();
        let regex = built.map_err(|error| match error {
            regex::Error::Syntax(lines) => {
                let cause = lines.lines().last().unwrap_or_default().trim_start_matches("error: ");
                format!("{} is not a regular expression: {cause}", quoted(&text))
            }
            _ => format!(
                "the regular expression {} is too large; use fewer counted repeats",
                quoted(&text)
            ),
        })?;
        Ok(Self { operator, text, regex })
    }

    pub fn fits(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        (self.operator, &self.text) == (other.operator, &other.text)
    }
}
