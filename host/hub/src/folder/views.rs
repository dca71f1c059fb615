//! The views of a folder. All are filled in one step, so that they never show a mixture of two readings.

use moorline_client::cache::StaleReason;
use moorline_client::cache::unreported;
use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_core::id::Id;
use moorline_core::resource::ResourceType;
use serde_json::Value;

use super::manifest::version_of;
use super::object_table::ObjectTable;
use super::publish::Publisher;
use crate::view::{Deletions, Selector};
use crate::view_writer::Writer;

#[derive(Default)]
pub struct Views(Vec<(Selector, Writer)>);

impl Views {
    /// Views stay unread until there is an object table.
    pub fn add(
        &mut self,
        selector: Selector,
        writer: Writer,
        object_table: Option<&ObjectTable>,
        names: &Publisher,
    ) {
        self.0.retain(|(_, writer)| writer.is_read_by_anyone());
        fill(&selector, &writer, object_table, names);
        self.0.push((selector, writer));
    }

    pub fn fill(&mut self, object_table: Option<&ObjectTable>, names: &Publisher) {
        self.0.retain(|(_, writer)| writer.is_read_by_anyone());
        self.0.iter().for_each(|(selector, writer)| fill(selector, writer, object_table, names));
    }

    /// Shows a new state of an object that is there already.
    pub fn replace(&self, id: &Id, object: &Arc<Value>, names: &Publisher) {
        let name = (id.namespace.clone(), id.name.clone());
        let is_of_its_kind = |selector: &Selector| {
            selector.group == id.group && kind_of(selector, names) == Some(&id.kind)
        };
        for (_, writer) in self.0.iter().filter(|(selector, _)| is_of_its_kind(selector)) {
            writer.update(|view| {
                let is_there = view.objects.contains_key(&name);
                if is_there {
                    view.objects.set(name.clone(), Some(object.clone()), &unreported);
                }
                is_there
            });
        }
    }
}

fn kind_of<'a>(selector: &'a Selector, names: &'a Publisher) -> Option<&'a str> {
    selector.kind.as_deref().or_else(|| names.kind_of(&selector.group, &selector.plural))
}

fn fill(
    selector: &Selector,
    writer: &Writer,
    object_table: Option<&ObjectTable>,
    names: &Publisher,
) {
    let Some(object_table) = object_table else { return };
    let mut objects = BTreeMap::new();
    let mut stale_reason = None;
    let mut version = selector.versions.first().cloned();
    let kind = kind_of(selector, names).unwrap_or_default();
    let first = Id { group: selector.group.as_str().into(), kind: kind.into(), ..Id::default() };
    let of_kind = object_table
        .entries
        .range(first..)
        .take_while(|(id, _)| id.group == selector.group && id.kind == kind);
    for (id, entry) in of_kind {
        if selector.namespace.iter().any(|wanted| *wanted != id.namespace)
            || selector.name.iter().any(|wanted| *wanted != id.name)
        {
            continue;
        }
        match &entry.object {
            Some(object) => {
                version.get_or_insert_with(|| version_of(object).to_owned());
                objects.insert((id.namespace.clone(), id.name.clone()), object.clone());
            }
            None => {
                stale_reason = Some(StaleReason::Unavailable(format!(
                    "{id} is held, since its file is gone or cannot be read, and its content is not kept"
                )))
            }
        }
    }
    let plural = names.plural_of(&selector.group, kind).unwrap_or(&selector.plural);
    let resource = version.map(|version| ResourceType::new(&selector.group, &version, plural));
    writer.update(|view| {
        let is_new = !view.is_read()
            || view.stale_reason != stale_reason
            || *view.objects != objects
            || view.resource != resource;
        view.objects.replace(objects, &unreported);
        view.stale_reason = stale_reason;
        view.resource = resource;
        view.deletions = Deletions::AllCertain;
        is_new
    });
}
