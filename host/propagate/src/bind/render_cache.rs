//! Keeps each member's own render of a template until an input changes, so that a pass for a status renders nothing.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use hashlink::LinkedHashMap;
use moorline_core::id::Id;
use moorline_rules::kinds::Interpreter;
use moorline_store::plugins::Chain;
use serde_json::Value;
use smol_str::SmolStr;

use super::rendered::Rendered;
use crate::binding::Binding;
use crate::interpretation::Interpreters;
use crate::members::Members;
use crate::policies::Overrides;
use crate::snapshot::Snapshot;

const MAX_BYTES: usize = 16 << 20;
/// How much larger a tree is than its text.
const BYTES_FOR_A_CHARACTER: usize = 8;

/// The least recently used first.
#[derive(Default)]
pub struct RenderCache {
    templates: LinkedHashMap<Id, Renders>,
    bytes: usize,
}

/// One template's renders, by member.
pub struct Renders {
    inputs: Inputs,
    pub by_member: HashMap<String, Arc<Rendered>>,
    bytes: usize,
}

/// The shared parts of a snapshot never change, so their addresses stand for their content.
struct Inputs {
    template: Weak<Value>,
    overrides: Weak<Overrides>,
    members: Weak<Members>,
    chain: Weak<Chain>,
    interpreters: Weak<Interpreters>,
    interpreter: Arc<Interpreter>,
    /// Its UID and generation.
    binding: (SmolStr, u64),
}

impl PartialEq for Inputs {
    fn eq(&self, other: &Self) -> bool {
        self.template.ptr_eq(&other.template)
            && self.overrides.ptr_eq(&other.overrides)
            && self.members.ptr_eq(&other.members)
            && self.chain.ptr_eq(&other.chain)
            && self.interpreters.ptr_eq(&other.interpreters)
            && (&self.interpreter, &self.binding) == (&other.interpreter, &other.binding)
    }
}

impl RenderCache {
    /// It has no render if any input is another than before.
    pub fn take(
        &mut self,
        id: &Id,
        snapshot: &Snapshot,
        template: &Arc<Value>,
        binding: &Binding,
    ) -> Renders {
        let inputs = Inputs {
            template: Arc::downgrade(template),
            overrides: Arc::downgrade(&snapshot.overrides),
            members: Arc::downgrade(&snapshot.members),
            chain: Arc::downgrade(&snapshot.chain),
            interpreters: Arc::downgrade(&snapshot.interpreters),
            interpreter: snapshot.interpreter(id),
            binding: (binding.metadata.uid.clone(), binding.metadata.generation),
        };
        let earlier = self.templates.remove(id).inspect(|it| self.bytes -= it.bytes);
        earlier.filter(|it| it.inputs == inputs).unwrap_or_else(|| Renders {
            inputs,
            by_member: HashMap::new(),
            bytes: 0,
        })
    }

    pub fn put(&mut self, id: &Id, mut renders: Renders) {
        let Some(example) = renders.by_member.values().next() else { return };
        let trees = renders.by_member.len() * (1 + usize::from(example.unfiltered.is_some()));
        renders.bytes = trees * example.manifest.to_string().len() * BYTES_FOR_A_CHARACTER;
        self.bytes += renders.bytes;
        self.bytes -= self.templates.insert(id.clone(), renders).map_or(0, |it| it.bytes);
        while self.bytes > MAX_BYTES
            && let Some((_, oldest)) = self.templates.pop_front()
        {
            self.bytes -= oldest.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fill(
        cache: &mut RenderCache,
        name: &str,
        snapshot: &Snapshot,
        template: &Arc<Value>,
    ) -> bool {
        let id = Id::of_bundle(name);
        let binding = Binding::new(&crate::binding::info(false), "", Default::default());
        let mut renders = cache.take(&id, snapshot, template, &binding);
        let rendered = Rendered { manifest: Value::clone(template), ..Rendered::default() };
        let was_cached = renders.by_member.insert("east".into(), rendered.into()).is_some();
        cache.put(&id, renders);
        was_cached
    }

    #[test]
    fn a_render_is_kept_until_an_input_changes() {
        let mut cache = RenderCache::default();
        let mut snapshot = Snapshot::default();
        let template = Arc::new(json!("a"));
        assert_eq!([(); 2].map(|()| fill(&mut cache, "a", &snapshot, &template)), [false, true]);
        snapshot.overrides = Arc::default();
        assert!(!fill(&mut cache, "a", &snapshot, &template));
        assert!(!fill(&mut cache, "a", &snapshot, &Arc::new(json!("b"))));
    }

    #[test]
    fn the_oldest_renders_make_room() {
        let mut cache = RenderCache::default();
        let snapshot = Snapshot::default();
        let template = Arc::new(json!("x".repeat(MAX_BYTES / BYTES_FOR_A_CHARACTER / 3)));
        let cached = ["a", "b", "c", "b", "a"].map(|it| fill(&mut cache, it, &snapshot, &template));
        assert_eq!(cached, [false, false, false, true, false]);
    }
}
