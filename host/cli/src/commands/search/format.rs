//! The values of `moorline search --output`.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use moorline_core::text::printable;
use moorline_query::MEMBER_ANNOTATION;
use moorline_tables::JsonPath;
use serde_json::Value;

use super::template::{self, Template};

#[derive(Clone)]
pub enum Format {
    Table,
    Wide,
    Csv,
    Json,
    Yaml,
    Name,
    JsonPath(Arc<Template>),
    Columns(Arc<[(String, JsonPath)]>),
}

impl Format {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(match text.split_once('=').unwrap_or((text, "")) {
            ("table", "") => Self::Table,
            ("wide", "") => Self::Wide,
            ("csv", "") => Self::Csv,
            ("json", "") => Self::Json,
            ("yaml", "") => Self::Yaml,
            ("name", "") => Self::Name,
            ("jsonpath", text) => Self::JsonPath(Template::parse(text)?.into()),
            ("custom-columns", text) => {
                Self::Columns(text.split(',').map(column).collect::<Result<_>>()?)
            }
            _ => bail!(
                "use table, wide, json, yaml, name, csv, jsonpath=TEMPLATE or custom-columns=HEADING:PATH,..."
            ),
        })
    }

    /// Whether it shows the server's table.
    pub fn is_table(&self) -> bool {
        matches!(self, Self::Table | Self::Wide | Self::Csv)
    }
}

fn column(text: &str) -> Result<(String, JsonPath)> {
    let (heading, path) = text
        .split_once(':')
        .context("write each column as HEADING:PATH, such as NAME:.metadata.name")?;
    let path = path.trim().trim_start_matches('{').trim_end_matches('}');
    let path = match path.strip_prefix('.').unwrap_or(path) {
        "cluster" => format!(".metadata.annotations['{MEMBER_ANNOTATION}']"),
        path => format!(".{path}"),
    };
    Ok((heading.into(), template::path(&path)?))
}

pub fn cells(columns: &[(String, JsonPath)], object: &Value) -> Vec<String> {
    let cell = |(_, path): &(_, JsonPath)| match &path.all(object)[..] {
        [] => "<none>".into(),
        found => printable(&Vec::from_iter(found.iter().map(|it| template::text(it))).join(",")),
    };
    columns.iter().map(cell).collect()
}

/// Such as `east/shop/pod/web`, or `east/node/n1` outside a namespace.
pub fn name_of(object: &Value) -> String {
    let metadata = &object["metadata"];
    let kind = object["kind"].as_str().map(str::to_lowercase).into();
    let parts = [
        &metadata["annotations"][MEMBER_ANNOTATION],
        &metadata["namespace"],
        &kind,
        &metadata["name"],
    ];
    printable(&Vec::from_iter(parts.into_iter().filter_map(Value::as_str)).join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_takes_a_path_as_kubectl_does() {
        let columns = ["A:.spec.a", "B:spec.a", "C:{.spec.a}", "D:..image", "E:.none"];
        let object = serde_json::json!({"spec": {"a": 1, "all": [{"image": "x"}, {"image": "y"}]}});
        let columns = columns.map(|text| column(text).unwrap());
        assert_eq!(cells(&columns, &object), ["1", "1", "1", "x,y", "<none>"]);
    }
}
