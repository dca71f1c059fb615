//! Reads and writes label and field selectors, which share one grammar.
//!
//! ```text
//! selector    = requirement { "," requirement }
//! requirement = subject | "!" subject | subject ("=" | "==" | "!=") [value] | subject (">" | "<") integer
//!             | subject ("in" | "notin") "(" [value] { "," [value] } ")"
//! ```
//!
//! In a value, a backslash before a delimiter or another backslash makes that character plain text. This is how
//! Kubernetes clients escape `,` and `=`. Any other backslash is itself plain text.
//!
//! A field selector that this grammar refuses is read again with more: `subject ["!"] ("*=" | "^=" | "~=") value`, values
//! in quotes, and any character within a subject's `[ ]`. So those never change what a plain selector means.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use crate::error::{OptionError, quoted};
use crate::path::{
    QUOTES, in_quotes, is_delimiter, is_label_key, is_label_value, outside_brackets, parse_path,
    unquote,
};
use crate::{Condition, Pattern, Test, limits};

/// Reads a Kubernetes label selector. Search labels have no special meaning here; see [`crate::Options`].
pub fn parse_label_selector(text: &str) -> Result<Vec<Condition>, OptionError> {
    requirements("labelSelector", text)?.into_iter().map(Requirement::into_label).collect()
}

/// Reads a field selector over any JSON paths.
pub fn parse_field_selector(text: &str) -> Result<Vec<Condition>, OptionError> {
    let condition = |it: Requirement| Ok(Condition::Field(parse_path(it.subject)?, it.test));
    let read = |is_extended| -> Result<Vec<_>, String> {
        Reader { rest: text, is_extended }.selector(true)?.into_iter().map(condition).collect()
    };
    read(false)
        .or_else(|_| read(true))
        .map_err(|problem| OptionError::new("fieldSelector", problem))
}

/// One requirement whose subject has not been checked yet.
pub(crate) struct Requirement<'a> {
    pub subject: &'a str,
    pub test: Test,
    /// The values of the test in the order written, which matters to a sort.
    pub values: Vec<String>,
}

impl Requirement<'_> {
    pub fn into_label(self) -> Result<Condition, OptionError> {
        const RULE: &str =
            "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at both ends";
        let problem = if !is_label_key(self.subject) {
            format!(
                "{} is not a label key, which is an optional DNS name and '/', then {RULE}",
                quoted(self.subject)
            )
        } else if let Some(value) = self.values.iter().find(|value| !is_label_value(value)) {
            format!("{} is not a label value, which is {RULE}", quoted(value))
        } else {
            return Ok(Condition::Label(self.subject.to_owned(), self.test));
        };
        Err(OptionError::new("labelSelector", problem))
    }
}

pub(crate) fn requirements<'a>(
    option: &str,
    text: &'a str,
) -> Result<Vec<Requirement<'a>>, OptionError> {
    let read = Reader { rest: text, is_extended: false }.selector(false);
    read.map_err(|problem| OptionError::new(option, problem))
}

struct Reader<'a> {
    rest: &'a str,
    is_extended: bool,
}

impl<'a> Reader<'a> {
    /// Kubernetes passes over a field selector's empty terms, and refuses a label selector's.
    fn selector(&mut self, allows_empty: bool) -> Result<Vec<Requirement<'a>>, String> {
        if self.rest.len() > limits::OPTION_BYTES {
            return Err(format!(
                "it is longer than {} bytes; split the search",
                limits::OPTION_BYTES
            ));
        }
        let mut requirements = Vec::new();
        while !self.at_end() {
            if !requirements.is_empty() && !self.eat(",") {
                let hint = if self.is_extended {
                    "; put a value with spaces or = ! ( ) , < > in quotes"
                } else {
                    ""
                };
                return Err(self.expected("a comma or the end") + hint);
            }
            while allows_empty && self.eat(",") {}
            if allows_empty && self.at_end() {
                break;
            }
            if requirements.len() == limits::REQUIREMENTS {
                return Err(format!(
                    "it has more than {} requirements; use sets",
                    limits::REQUIREMENTS
                ));
            }
            requirements.push(self.requirement()?);
        }
        Ok(requirements)
    }

    fn requirement(&mut self) -> Result<Requirement<'a>, String> {
        let negated = self.eat("!");
        let subject = self.subject();
        if subject.is_empty() {
            return Err(self.expected("a name"));
        }
        let plain = |test| Requirement { subject, test, values: Vec::new() };
        let set = |test: fn(BTreeSet<String>) -> Test, values: Vec<String>| Requirement {
            subject,
            test: test(values.iter().cloned().collect()),
            values,
        };
        Ok(if negated {
            plain(Test::Missing)
        } else if self.at_end() || self.rest.starts_with(',') {
            plain(Test::Exists)
        } else if let Some(test) = self.pattern()? {
            plain(test)
        } else if self.eat("==") || self.eat("=") {
            set(Test::In, vec![self.value()?])
        } else if self.eat("!=") {
            set(Test::NotIn, vec![self.value()?])
        } else if self.eat(">") {
            plain(Test::GreaterThan(self.integer()?))
        } else if self.eat("<") {
            plain(Test::LessThan(self.integer()?))
        } else if self.eat("in") {
            set(Test::In, self.set()?)
        } else if self.eat("notin") {
            set(Test::NotIn, self.set()?)
        } else {
            let more = if self.is_extended { ", *=, ^=, ~=" } else { "" };
            return Err(self.expected(&format!("one of =, !={more}, in, notin, > and <")));
        })
    }

    fn set(&mut self) -> Result<Vec<String>, String> {
        if !self.eat("(") {
            return Err(self.expected("a set such as (a,b)"));
        }
        let mut values = vec![self.value()?];
        while !self.eat(")") {
            if !self.eat(",") {
                return Err(self.expected("a comma or )"));
            }
            if values.len() == limits::VALUES {
                return Err(format!(
                    "a set has more than {} values; split the search",
                    limits::VALUES
                ));
            }
            values.push(self.value()?);
        }
        Ok(values)
    }

    fn integer(&mut self) -> Result<i64, String> {
        let word = self.word();
        if word.is_empty() && self.rest.starts_with('=') {
            return Err("there is no >= or <=; use > or < with the next integer".into());
        }
        word.parse().map_err(|_| format!("> and < take a 64-bit integer, not {}", quoted(word)))
    }

    fn pattern(&mut self) -> Result<Option<Test>, String> {
        let text = self.rest.trim_ascii_start();
        let after_negation = text.strip_prefix('!');
        let text = after_negation.unwrap_or(text);
        let operator =
            Pattern::OPERATORS.into_iter().find(|it| self.is_extended && text.starts_with(it));
        let Some(operator) = operator else { return Ok(None) };
        self.rest = &text[operator.len()..];
        let pattern = Pattern::new(operator, self.value()?)?;
        Ok(Some(if after_negation.is_some() {
            Test::MatchesNot(pattern)
        } else {
            Test::Matches(pattern)
        }))
    }

    fn subject(&mut self) -> &'a str {
        if !self.is_extended {
            return self.word();
        }
        let text = self.rest.trim_ascii_start();
        let is_end = |&(place, character): &(usize, char)| {
            is_delimiter(character)
                || Pattern::OPERATORS.iter().any(|it| text[place..].starts_with(it))
        };
        let subject;
        (subject, self.rest) =
            text.split_at(outside_brackets(text).find(is_end).map_or(text.len(), |it| it.0));
        subject
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_ascii_start();
        let (word, rest) = text.split_at(text.find(is_delimiter).unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    fn value(&mut self) -> Result<String, String> {
        let mut value = String::new();
        if self.is_extended && self.rest.trim_ascii_start().starts_with(QUOTES) {
            (value, self.rest) = unquote(self.rest.trim_ascii_start())?;
            return Ok(value);
        }
        let mut characters = self.rest.trim_ascii_start().chars();
        loop {
            self.rest = characters.as_str();
            match characters.next() {
                Some('\\') if characters.as_str().starts_with(needs_escape) => {
                    value.extend(characters.next())
                }
                Some(character) if !is_delimiter(character) => value.push(character),
                _ => return Ok(value),
            }
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_ascii_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn at_end(&mut self) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.is_empty()
    }

    fn expected(&mut self, what: &str) -> String {
        let found = if self.at_end() { "the end".to_owned() } else { quoted(self.rest) };
        format!("expected {what}, found {found}")
    }
}

fn needs_escape(character: char) -> bool {
    character == '\\' || is_delimiter(character)
}

/// Labels and fields are written in selector syntax, and read back the same. The rest is for people.
impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(key, test) => write_requirement(out, key, test),
            Self::Field(path, test) => write_requirement(out, path, test),
            Self::FirstField(paths, test) => write_requirement(
                out,
                paths.iter().map(ToString::to_string).collect::<Vec<_>>().join("|"),
                test,
            ),
            Self::NameIn(names) => write_set(out, "name in", names),
            Self::NameContains(text) => write!(out, "name contains {text:?}"),
            Self::CreatedSince(time) => write!(out, "created since {time}"),
            Self::CreatedBefore(time) => write!(out, "created before {time}"),
            Self::OwnedBy(uids) => write_set(out, "owner in", uids),
            Self::Image(image) => write!(out, "image {image}"),
        }
    }
}

fn write_requirement(
    out: &mut fmt::Formatter<'_>,
    subject: impl fmt::Display,
    test: &Test,
) -> fmt::Result {
    match test {
        Test::Exists => write!(out, "{subject}"),
        Test::Missing => write!(out, "!{subject}"),
        Test::In(values) if values.len() == 1 => {
            write!(out, "{subject}=").and_then(|()| write_values(out, values))
        }
        Test::NotIn(values) if values.len() == 1 => {
            write!(out, "{subject}!=").and_then(|()| write_values(out, values))
        }
        Test::In(values) => write_set(out, format_args!("{subject} in"), values),
        Test::NotIn(values) => write_set(out, format_args!("{subject} notin"), values),
        Test::GreaterThan(bound) => write!(out, "{subject}>{bound}"),
        Test::LessThan(bound) => write!(out, "{subject}<{bound}"),
        Test::Matches(it) => write!(out, "{subject}{}{}", it.operator, in_quotes(&it.text)),
        Test::MatchesNot(it) => write!(out, "{subject}!{}{}", it.operator, in_quotes(&it.text)),
    }
}

fn write_set(
    out: &mut fmt::Formatter<'_>,
    start: impl fmt::Display,
    values: &BTreeSet<String>,
) -> fmt::Result {
    write!(out, "{start} (")?;
    write_values(out, values)?;
    out.write_char(')')
}

fn write_values(out: &mut fmt::Formatter<'_>, values: &BTreeSet<String>) -> fmt::Result {
    for (position, value) in values.iter().enumerate() {
        if position > 0 {
            out.write_char(',')?;
        }
        for character in value.chars() {
            if needs_escape(character) {
                out.write_char('\\')?;
            }
            out.write_char(character)?;
        }
    }
    Ok(())
}
