//! A column and the way to fill it, with constructors for the common kinds of column.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::field::Field;
use crate::format::{UNKNOWN, or};

/// A `TableColumnDefinition`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Column {
    pub name: String,
    pub r#type: String,
    pub format: String,
    pub description: String,
    /// Columns above 0 are shown only by `-o wide`.
    pub priority: i32,
}

#[derive(Clone)]
pub struct Definition {
    pub column: Column,
    pub cell: Arc<dyn Fn(Field<'_>) -> Value + Send + Sync>,
}

impl Definition {
    pub fn wide(mut self) -> Self {
        self.column.priority = 1;
        self
    }

    /// Columns are declared as strings unless this says otherwise, whatever their cells hold.
    pub fn typed(mut self, kind: &str) -> Self {
        self.column.r#type = kind.to_owned();
        self
    }

    pub fn formatted_as_name(mut self) -> Self {
        self.column.format = "name".to_owned();
        self
    }
}

pub fn computed<T: Into<Value>>(
    name: &str,
    cell: impl Fn(Field<'_>) -> T + Send + Sync + 'static,
) -> Definition {
    let column = Column { name: name.to_owned(), r#type: "string".to_owned(), ..Column::default() };
    Definition { column, cell: Arc::new(move |object| cell(object).into()) }
}

pub fn path(name: &str, path: &'static str) -> Definition {
    path_or(name, path, "")
}

pub fn path_or(name: &str, path: &'static str, fallback: &'static str) -> Definition {
    computed(name, move |object| or(object.text(path).unwrap_or_default(), fallback))
}

pub fn count(name: &str, path: &'static str) -> Definition {
    computed(name, move |object| object.count(path)).typed("integer")
}

pub fn length(name: &str, path: &'static str) -> Definition {
    computed(name, move |object| object.len(path)).typed("integer")
}

pub fn flag(name: &str, path: &'static str) -> Definition {
    computed(name, move |object| object.flag(path)).typed("boolean")
}

pub fn name() -> Definition {
    path("Name", "metadata.name").formatted_as_name()
}

pub fn age() -> Definition {
    computed("Age", |object| object.since("metadata.creationTimestamp").unwrap_or(UNKNOWN.into()))
}
