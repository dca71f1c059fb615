//! What `count`, `changes`, `history` and `diff` share: asking the host, and printing changed fields.

use anyhow::Result;
use moorline_core::text::printable;
use moorline_core::yaml;
use serde_json::Value;

use super::filters::Filters;
use super::subject::{Subject, each};
use crate::config::Location;
use crate::{client, output};

/// Longer values are shown as a diff.
const MAX_INLINE_BYTES: usize = 80;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone)]
pub struct Question {
    pub host: kube::Client,
    pub parameters: Vec<(&'static str, String)>,
}

impl Question {
    /// Without `what`, it is about all types.
    pub async fn about(
        location: &Location,
        what: Option<&str>,
        names: &[String],
        filters: &Filters,
    ) -> Result<(Self, Subject)> {
        let host = client::connect(location, "moorline").await?;
        let subject = Subject::resolve(&host, what.unwrap_or("any"), &filters.cluster).await?;
        let mut parameters = filters.parameters();
        parameters.extend(subject.types_parameter.clone());
        parameters.extend(names.iter().map(|name| ("names", name.clone())));
        Ok((Self { host, parameters }, subject))
    }

    pub fn with(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        self.parameters.extend(value.map(|value| (name, value.to_string())));
        self
    }

    /// Prints the answer's warnings.
    pub async fn ask(&self, path: &str) -> Result<Value> {
        let answer = self.ask_quietly(path).await?;
        each(&answer["warnings"]).for_each(|warning| eprintln!("warning: {}", text(warning)));
        Ok(answer)
    }

    pub async fn ask_quietly(&self, path: &str) -> Result<Value> {
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.parameters).finish();
        let request = http::Request::get(format!("{path}?{query}")).body(Vec::new())?;
        self.host.request(request).await.map_err(client::explain)
    }
}

/// Takes `deployment/web` as well as `deployment web`.
pub fn split_object(what: Option<String>, mut names: Vec<String>) -> (Option<String>, Vec<String>) {
    let Some((kind, name)) = what.as_deref().and_then(|it| it.split_once('/')) else {
        return (what, names);
    };
    names.push(name.into());
    (Some(kind.into()), names)
}

pub fn text(value: &Value) -> String {
    printable(&value.as_str().map_or_else(|| value.to_string(), String::from))
}

pub fn list(values: &Value) -> String {
    Vec::from_iter(each(values).map(text)).join(", ")
}

/// Such as `Deployment shop/web`.
pub fn title(item: &Value) -> String {
    let [kind, namespace, name] = ["kind", "namespace", "name"].map(|key| text(&item[key]));
    if namespace.is_empty() {
        format!("{kind} {name}")
    } else {
        format!("{kind} {namespace}/{name}")
    }
}

/// A line for each of an item's `fields`. With `shows_diffs`, long values get more.
pub fn print_fields(item: &Value, indent: &str, shows_diffs: bool) -> Result<()> {
    match item["hidden"].as_str() {
        Some("redacted") => output::line(format_args!("{indent}a redacted value"))?,
        Some(_) => output::line(format_args!("{indent}a value that is redacted or filtered out"))?,
        None => {}
    }
    for field in each(&item["fields"]) {
        let path = text(&field["path"]);
        let sides = ["before", "after"].map(|side| Some(&field[side]).filter(|it| !it.is_null()));
        let [before, after] =
            sides.map(|side| side.map_or("(none)".into(), |it| printable(&it.to_string())));
        if !shows_diffs || before.len().max(after.len()) <= MAX_INLINE_BYTES {
            output::line(format_args!("{indent}{path}: {before} -> {after}"))?;
            continue;
        }
        output::line(format_args!("{indent}{path}:"))?;
        let [before, after] = sides.map(|side| side.map(|it| serde_json::json!({"value": it})));
        for line in yaml::diff(before, after).lines().filter(|line| !line.starts_with("@@")) {
            output::line(format_args!("{indent}  {}", printable(line)))?;
        }
    }
    match item["moreFields"].as_u64() {
        Some(count) => output::line(format_args!("{indent}and {count} more fields")),
        None => Ok(()),
    }
}
