//! The views and parsed templates that a pass needs. Each is kept for as long as every pass uses it.

use moorline_client::cache::StaleReason;
use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_core::id::Name;
use serde_json::Value;
use tokio::sync::Notify;

use super::template::Template;
use crate::handle::{Following, Hub};
use crate::view::{Selector, View};

pub type Objects = BTreeMap<Name, Arc<Value>>;

pub struct Reader {
    hub: Hub,
    wake: Arc<Notify>,
    views: Kept<Selector, Following>,
    templates: Kept<String, Result<Template, String>>,
}

struct Kept<K, V> {
    used: BTreeMap<K, V>,
    earlier: BTreeMap<K, V>,
}

impl Reader {
    pub fn new(hub: Hub, wake: Arc<Notify>) -> Self {
        Self { hub, wake, views: Kept::new(), templates: Kept::new() }
    }

    pub fn all(&mut self, selector: &Selector) -> Result<Objects, StaleReason> {
        self.read(selector, |view| view.objects.clone())
    }

    pub fn read<T>(
        &mut self,
        selector: &Selector,
        take: impl FnOnce(&View) -> T,
    ) -> Result<T, StaleReason> {
        let following =
            self.views.get(selector.clone(), || self.hub.follow(selector.clone(), &self.wake));
        let view = following.view.borrow();
        match &view.stale_reason {
            None => Ok(take(&view)),
            Some(stale_reason) => Err(stale_reason.clone()),
        }
    }

    /// `field` is where the text stands, for the error.
    pub fn template(&mut self, field: &str, text: &str) -> Result<&Template, String> {
        let parsed = self.templates.get(text.to_owned(), || Template::parse(text));
        parsed.as_ref().map_err(|why| format!("`{field}` {why}"))
    }

    pub fn render(&mut self, field: &str, text: &str, data: &Value) -> Result<String, String> {
        let template = self.template(field, text)?;
        tokio::task::block_in_place(|| template.render(data))
            .map_err(|why| format!("`{field}` {why}"))
    }

    pub fn is_true(&mut self, field: &str, text: &str, data: &Value) -> Result<bool, String> {
        Ok(self.render(field, text, data)?.trim().eq_ignore_ascii_case("true"))
    }

    pub fn end_pass(&mut self) {
        self.views.end_pass();
        self.templates.end_pass();
    }
}

impl<K: Ord, V> Kept<K, V> {
    fn new() -> Self {
        Self { used: BTreeMap::new(), earlier: BTreeMap::new() }
    }

    fn get(&mut self, key: K, make: impl FnOnce() -> V) -> &V {
        self.used.entry(key).or_insert_with_key(|key| self.earlier.remove(key).unwrap_or_else(make))
    }

    fn end_pass(&mut self) {
        self.earlier = std::mem::take(&mut self.used);
    }
}
