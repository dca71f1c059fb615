//! Finds each option in its two forms, URL parameter and search label, and refuses those that nobody asked for.

use std::collections::BTreeSet;
use std::str::FromStr;

use crate::error::{OptionError, quoted};
use crate::filter::{KeyPart, both};
use crate::selector::{Requirement, requirements};
use crate::{Condition, Test, limits};

const SEARCH: &str = "search.clusterpedia.io/";
const STORAGE: &str = "internalstorage.clusterpedia.io/";

/// Parameters that clients send without asking anything of a search, and those that a collection reads itself.
const TOLERATED: [&str; 8] = [
    "timeout",
    "pretty",
    "export",
    "includeUninitialized",
    "fieldValidation",
    "_",
    "groups",
    "resources",
];

/// The options of a request that have not been read yet.
pub(crate) struct Parameters<'a> {
    url: Vec<(&'a str, &'a str)>,
    labels: Vec<Requirement<'a>>,
}

/// One option's text, with the name under which it was given.
pub(crate) struct Given {
    pub option: String,
    pub text: String,
}

impl Given {
    pub fn error(&self, problem: impl Into<String>) -> OptionError {
        OptionError::new(&self.option, problem)
    }

    pub fn number<T: FromStr>(&self) -> Result<T, OptionError> {
        self.text.parse().map_err(|_| {
            self.error(format!("{} is not a whole number of 0 or more", quoted(&self.text)))
        })
    }
}

impl<'a> Parameters<'a> {
    pub fn new(pairs: &'a [(String, String)]) -> Result<Self, OptionError> {
        if let Some((name, _)) = pairs.iter().find(|(_, value)| value.len() > limits::OPTION_BYTES)
        {
            let problem =
                format!("it is longer than {} bytes; split the search", limits::OPTION_BYTES);
            return Err(OptionError::new(quoted(name), problem));
        }
        let url = pairs.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let mut parameters = Self { url, labels: Vec::new() };
        parameters.labels =
            requirements("labelSelector", parameters.raw("labelSelector")?.unwrap_or_default())?;
        Ok(parameters)
    }

    /// A URL parameter that has no label form, unless it is empty.
    pub fn url(&mut self, name: &str) -> Result<Option<Given>, OptionError> {
        Ok(self.url_even_if_empty(name)?.filter(|given| !given.text.is_empty()))
    }

    pub fn url_even_if_empty(&mut self, name: &str) -> Result<Option<Given>, OptionError> {
        Ok(self.raw(name)?.map(|text| Given { option: name.to_owned(), text: text.to_owned() }))
    }

    /// A search label that takes one value.
    pub fn label(&mut self, label: &str) -> Result<Option<Given>, OptionError> {
        self.one_label(format!("{SEARCH}{label}"))
    }

    pub fn one_label(&mut self, option: String) -> Result<Option<Given>, OptionError> {
        let mut values = self.values_of(&option)?;
        if values.iter().any(|value| *value != values[0]) {
            return Err(OptionError::new(option, "it has several values; give one"));
        }
        Ok(values.pop().map(|text| Given { option, text }))
    }

    /// An option with one value. The URL form wins, unless it is empty.
    pub fn single(&mut self, name: &str, label: &str) -> Result<Option<Given>, OptionError> {
        let label = self.label(label)?.filter(|label| !label.text.is_empty());
        Ok(self.url(name)?.or(label))
    }

    /// As in Kubernetes, everything but `0` and `false` is true.
    pub fn flag(
        &mut self,
        name: Option<&str>,
        label: Option<&str>,
    ) -> Result<Option<bool>, OptionError> {
        let url = name.map(|name| self.raw(name)).transpose()?.flatten();
        let label = label.map(|label| self.label(label)).transpose()?.flatten();
        let text = url
            .filter(|text| !text.is_empty())
            .or(label.as_ref().map(|label| label.text.as_str()))
            .or(url);
        Ok(text.map(|text| text != "0" && !text.eq_ignore_ascii_case("false")))
    }

    /// The members, namespaces or names to include. Those to exclude are added to `conditions`.
    pub fn set(
        &mut self,
        name: &str,
        part: KeyPart,
        conditions: &mut Vec<Condition>,
    ) -> Result<Option<BTreeSet<String>>, OptionError> {
        let label = format!("{SEARCH}{name}");
        let mut included = None;
        let mut excluded = Vec::new();
        for requirement in self.labels.extract_if(.., |requirement| requirement.subject == label) {
            match requirement.test {
                Test::In(values) => included = both(&included, &Some(values)),
                Test::NotIn(_) => excluded.push(Condition::Field(part.path(), requirement.test)),
                Test::Exists | Test::Missing => {}
                _ => return Err(OptionError::new(&label, "it takes =, !=, in or notin")),
            }
        }
        let lists = self
            .url
            .extract_if(.., |(given, _)| *given == name)
            .flat_map(|(_, list)| list.split(','));
        let url: BTreeSet<_> =
            lists.map(str::trim).filter(|value| !value.is_empty()).map(str::to_owned).collect();
        if url.len() > limits::VALUES {
            return Err(OptionError::new(
                name,
                format!("it has more than {} values; split the search", limits::VALUES),
            ));
        }
        if !url.is_empty() {
            return Ok(Some(url));
        }
        conditions.append(&mut excluded);
        Ok(included)
    }

    pub fn fuzzy_names(&mut self) -> Result<Vec<String>, OptionError> {
        let label = format!("{STORAGE}fuzzy-name");
        let parts = self.values_of(&label)?;
        if parts.len() > limits::REQUIREMENTS {
            return Err(OptionError::new(
                label,
                format!("it has more than {} values", limits::REQUIREMENTS),
            ));
        }
        Ok(parts)
    }

    /// The values of a search label, in the order written.
    pub fn values_of(&mut self, label: &str) -> Result<Vec<String>, OptionError> {
        let mut values = Vec::new();
        for requirement in self.labels.extract_if(.., |requirement| requirement.subject == label) {
            match requirement.test {
                Test::In(_) | Test::Exists | Test::Missing => values.extend(requirement.values),
                _ => return Err(OptionError::new(label, "it takes only = or in")),
            }
        }
        Ok(values)
    }

    /// What remains must be ordinary labels and harmless parameters.
    pub fn finish(self) -> Result<Vec<Condition>, OptionError> {
        if let Some((name, _)) =
            self.url.iter().find(|(name, _)| !name.is_empty() && !TOLERATED.contains(name))
        {
            return Err(match *name {
                "whereSQL" | "whereSQLStatement" | "whereSQLParam" | "whereSQLJSONParams" => {
                    OptionError::new(
                        *name,
                        "raw SQL is not supported; use fieldSelector, which takes any JSON path",
                    )
                }
                _ => OptionError::new(
                    format!("parameter {}", quoted(name)),
                    "it is not known; check its spelling",
                ),
            });
        }
        let ordinary = |requirement: Requirement| {
            let hint = match requirement
                .subject
                .strip_prefix(SEARCH)
                .or(requirement.subject.strip_prefix(STORAGE))
                .or(requirement.subject.strip_prefix("search.moorline.io/"))
            {
                None => return requirement.into_label(),
                Some("size") => format!("use {SEARCH}limit"),
                Some("owner-seniority") => format!("use {SEARCH}owner-seniority"),
                Some("fuzzy-name") => format!("use {STORAGE}fuzzy-name"),
                Some(_) => "check its spelling".to_owned(),
            };
            let problem = format!("{} is not a search label; {hint}", quoted(requirement.subject));
            Err(OptionError::new("labelSelector", problem))
        };
        self.labels.into_iter().map(ordinary).collect()
    }

    fn raw(&mut self, name: &str) -> Result<Option<&'a str>, OptionError> {
        let values: Vec<_> =
            self.url.extract_if(.., |(given, _)| *given == name).map(|(_, value)| value).collect();
        if values.iter().any(|value| *value != values[0]) {
            return Err(OptionError::new(name, "it is given more than once; give it once"));
        }
        Ok(values.first().copied())
    }
}
