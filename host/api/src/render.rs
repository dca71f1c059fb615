//! Writes objects in the form that a caller asked for: whole, as metadata or as table rows; alone, listed or watched.

use jiff::Timestamp;
use moorline_core::resource::ResourceInfo;
use moorline_query::{IncludeObject, MEMBER_ANNOTATION, Options};
use moorline_sdk::json::{Json, ObjectWriter};
use moorline_tables::{Column, Printer};
use serde_json::{Value, json};

use crate::media::{Media, Shape, Syntax};
use crate::yaml;

const INITIAL_EVENTS_END: &str = "k8s.io/initial-events-end";

type Cells = dyn Fn(&[u8], Timestamp) -> Vec<Value> + Send + Sync;

/// The columns of a table, and how to fill them from an object's JSON.
pub struct Layout {
    pub columns: Vec<Column>,
    pub cells: Box<Cells>,
}

impl Layout {
    /// What an API server prints for this type.
    pub fn printed(info: &ResourceInfo) -> Self {
        let printer =
            Printer::new(&info.id.group, &info.id.version, &info.kind, info.columns.as_deref());
        let columns = printer.columns();
        let cells = move |json: &[u8], now| printer.cells(&without_depth(json), now);
        Self { columns, cells: Box::new(cells) }
    }

    pub fn after_cluster(self) -> Self {
        let cells = move |json: &[u8], now| {
            let member = Json::new(json).at(&["metadata", "annotations", MEMBER_ANNOTATION]);
            let mut cells = (self.cells)(json, now);
            cells.insert(0, member.and_then(Json::as_str).into());
            cells
        };
        Self { columns: [vec![column("Cluster")], self.columns].concat(), cells: Box::new(cells) }
    }
}

pub fn column(name: &str) -> Column {
    let format = if name == "Name" { "name" } else { "" }.into();
    Column { name: name.into(), r#type: "string".into(), format, ..Column::default() }
}

/// The object as a tree, or only its metadata if the rest is nested too deeply to parse.
fn without_depth(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap_or_else(|_| {
        let metadata = Json::new(json).get("metadata").map(Json::bytes).unwrap_or_default();
        json!({"metadata": serde_json::from_slice::<Value>(metadata).ok()})
    })
}

enum Form {
    Whole,
    /// The object's own type fields, and its metadata.
    OnlyMetadata,
    Partial(&'static str),
    Rows {
        api_version: &'static str,
        layout: Layout,
        include: IncludeObject,
        only_metadata: bool,
    },
}

pub struct Renderer {
    form: Form,
    syntax: Syntax,
    api_version: String,
    kind: String,
    /// Ages are counted up to this time, or else up to now.
    at: Option<Timestamp>,
}

impl Renderer {
    pub fn new(
        media: Media,
        options: &Options,
        (api_version, kind): (String, &str),
        layout: impl FnOnce() -> Layout,
    ) -> Self {
        let include = options.include_object;
        let only_metadata = options.only_metadata;
        let form = match media.shape {
            Shape::Table(api_version) => {
                Form::Rows { api_version, layout: layout(), include, only_metadata }
            }
            Shape::Metadata(api_version) => Form::Partial(api_version),
            _ if only_metadata => Form::OnlyMetadata,
            _ => Form::Whole,
        };
        Self { form, syntax: media.syntax, api_version, kind: kind.to_owned(), at: options.at }
    }

    pub fn is_table(&self) -> bool {
        matches!(self.form, Form::Rows { .. })
    }

    /// One object as JSON. In a watch only the first table has its columns.
    pub fn object(&self, out: &mut Vec<u8>, json: &[u8], with_columns: bool) {
        let Form::Rows { api_version, layout, .. } = &self.form else {
            return self.item(out, json);
        };
        let version = Json::new(json).at(&["metadata", "resourceVersion"]).and_then(Json::as_str);
        let mut table = ObjectWriter::new(out);
        table.string("kind", "Table");
        table.string("apiVersion", api_version);
        write(table.key("metadata"), &json!({"resourceVersion": version}));
        write(table.key("columnDefinitions"), &with_columns.then_some(&layout.columns));
        let rows = table.key("rows");
        rows.push(b'[');
        self.item(rows, json);
        rows.push(b']');
        table.end();
    }

    pub fn bookmark(&self, revision: u64, ends_initial_events: bool) -> Value {
        let mut metadata = json!({"resourceVersion": revision.to_string()});
        let bare = metadata.clone();
        if ends_initial_events {
            metadata["annotations"] = json!({INITIAL_EVENTS_END: "true"});
        }
        let object = |api_version: &str, kind: &str| json!({"kind": kind, "apiVersion": api_version, "metadata": metadata});
        match &self.form {
            Form::Whole | Form::OnlyMetadata => object(&self.api_version, &self.kind),
            Form::Partial(api_version) => object(api_version, "PartialObjectMetadata"),
            Form::Rows { api_version, layout, .. } => {
                // A table has no annotations, so a row carries the mark.
                let row = json!({
                    "cells": vec![""; layout.columns.len()],
                    "object": object(api_version, "PartialObjectMetadata"),
                });
                let rows = Vec::from_iter(ends_initial_events.then_some(row));
                json!({"kind": "Table", "apiVersion": api_version, "metadata": bare, "rows": rows})
            }
        }
    }

    /// Starts a list of this type, or a table.
    pub fn list(&self, out: &mut Vec<u8>) -> ListWriter<'_> {
        let head = match &self.form {
            Form::Whole | Form::OnlyMetadata => {
                json!({"kind": format!("{}List", self.kind), "apiVersion": self.api_version})
            }
            Form::Partial(api_version) => {
                json!({"kind": "PartialObjectMetadataList", "apiVersion": api_version})
            }
            Form::Rows { api_version, layout, .. } => {
                json!({"kind": "Table", "apiVersion": api_version, "columnDefinitions": layout.columns})
            }
        };
        self.list_with_head(out, &head)
    }

    /// Starts any object that holds items. `head` has at least one field.
    pub fn list_with_head(&self, out: &mut Vec<u8>, head: &Value) -> ListWriter<'_> {
        let head = head.to_string().into_bytes();
        match self.syntax {
            Syntax::Json => out.extend_from_slice(&head[..head.len() - 1]),
            Syntax::Yaml => out.extend(yaml::to_yaml(&head)),
        }
        ListWriter { renderer: self, is_empty: true }
    }

    fn item(&self, out: &mut Vec<u8>, json: &[u8]) {
        match &self.form {
            Form::Whole => out.extend_from_slice(json),
            Form::OnlyMetadata => write_metadata(out, json, None),
            Form::Partial(api_version) => write_metadata(out, json, Some(api_version)),
            Form::Rows { api_version, layout, include, only_metadata } => {
                let mut row = ObjectWriter::new(out);
                write(
                    row.key("cells"),
                    &(layout.cells)(json, self.at.unwrap_or_else(Timestamp::now)),
                );
                let out = row.key("object");
                match include {
                    IncludeObject::None => out.extend_from_slice(b"null"),
                    IncludeObject::Metadata => write_metadata(out, json, Some(api_version)),
                    IncludeObject::Object if *only_metadata => write_metadata(out, json, None),
                    IncludeObject::Object => out.extend_from_slice(json),
                }
                row.end();
            }
        }
    }
}

/// Writes a list item by item. Its metadata comes last, when the continue token is known.
pub struct ListWriter<'a> {
    renderer: &'a Renderer,
    is_empty: bool,
}

impl ListWriter<'_> {
    pub fn push(&mut self, out: &mut Vec<u8>, json: &[u8]) {
        let is_first = std::mem::take(&mut self.is_empty);
        match self.renderer.syntax {
            Syntax::Json if is_first => out.extend(format!(",\"{}\":[", self.key()).bytes()),
            Syntax::Json => out.push(b','),
            Syntax::Yaml if is_first => out.extend(format!("{}:\n", self.key()).bytes()),
            Syntax::Yaml => {}
        }
        if self.renderer.syntax == Syntax::Json {
            return self.renderer.item(out, json);
        }
        let mut item = Vec::new();
        self.renderer.item(&mut item, json);
        yaml::push_element(out, &item);
    }

    /// Ends the list with the fields of `tail`, of which there is at least one.
    pub fn end(self, out: &mut Vec<u8>, mut tail: Value) {
        if self.is_empty {
            tail[self.key()] = json!([]);
        }
        self.end_omitting_empty(out, &tail);
    }

    /// As [`Self::end`], but with no items their key is left out too.
    pub fn end_omitting_empty(self, out: &mut Vec<u8>, tail: &Value) {
        let tail = tail.to_string().into_bytes();
        match self.renderer.syntax {
            Syntax::Json => {
                out.extend_from_slice(if self.is_empty { b"," } else { b"]," });
                out.extend_from_slice(&tail[1..]);
                out.push(b'\n');
            }
            Syntax::Yaml => out.extend(yaml::to_yaml(&tail)),
        }
    }

    fn key(&self) -> &'static str {
        if self.renderer.is_table() { "rows" } else { "items" }
    }
}

pub fn write(out: &mut Vec<u8>, value: &impl serde::Serialize) {
    serde_json::to_writer(out, value).expect("plain data serializes");
}

/// The metadata under the object's own type fields, or as a `PartialObjectMetadata` of this version.
fn write_metadata(out: &mut Vec<u8>, json: &[u8], partial: Option<&str>) {
    let mut object = ObjectWriter::new(out);
    let mut wanted: &[&str] = &["kind", "apiVersion", "metadata"];
    if let Some(api_version) = partial {
        object.string("kind", "PartialObjectMetadata");
        object.string("apiVersion", api_version);
        wanted = &["metadata"];
    }
    let entries = Json::new(json).entries();
    let kept = entries.filter(|(key, _)| wanted.iter().any(|name| key.is_str(name)));
    for (key, value) in kept.take(wanted.len()) {
        object.copy(key, value);
    }
    object.end();
}
