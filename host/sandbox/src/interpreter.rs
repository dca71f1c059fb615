//! A running interpreter plugin. What it returns as JSON comes back parsed and checked.

use serde_json::Value;

use crate::bindings::wit::interpretation::{
    self, Component, Dependency, Health, Kind, Operations, Replicas, Report,
};
use crate::component::Compiled;
use crate::error::{CallError, LoadError};
use crate::manifest::Manifest;
use crate::pool::{Pool, call, exports};
use crate::setup::Setup;
use crate::world::World;

const MAX_DEPENDENCIES: usize = 1000;
const IDENTITY: [&str; 4] = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"];

exports!(interpretation);

pub struct Interpreter(Pool<interpretation::Guest>);

impl Interpreter {
    pub async fn start(compiled: Compiled, setup: Setup) -> Result<Self, LoadError> {
        Pool::start(compiled, setup, World::Interpreter).await.map(Self)
    }

    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    pub async fn operations(&self, kind: &Kind) -> Result<Operations, CallError> {
        self.0.answer(async { call!(self.0, call_get_operations(kind)) }).await
    }

    pub async fn replicas(&self, kind: &Kind, json: &[u8]) -> Result<Option<Replicas>, CallError> {
        self.0.answer(async { call!(self.0, call_get_replicas(kind, json)) }).await
    }

    pub async fn components(&self, kind: &Kind, json: &[u8]) -> Result<Vec<Component>, CallError> {
        self.0.answer(async { call!(self.0, call_get_components(kind, json)) }).await
    }

    pub async fn set_replicas(
        &self,
        kind: &Kind,
        json: &[u8],
        count: u32,
    ) -> Result<Value, CallError> {
        let call = async { call!(self.0, call_set_replicas(kind, json, count)) };
        self.same_object(json, &self.0.answer(call).await?)
    }

    pub async fn dependencies(
        &self,
        kind: &Kind,
        json: &[u8],
    ) -> Result<Vec<Dependency>, CallError> {
        let call = async { call!(self.0, call_get_dependencies(kind, json)) };
        let found = self.0.answer(call).await?;
        let is_whole = |it: &Dependency| {
            let is_named = !it.name.is_empty() || !it.label_selector.is_empty();
            is_named && !it.api_version.is_empty() && !it.kind.is_empty()
        };
        if found.len() > MAX_DEPENDENCIES || !found.iter().all(is_whole) {
            return Err(self.invalid(&format!(
                "there may be {MAX_DEPENDENCIES} dependencies, each with an apiVersion, a kind, and a name or a label selector"
            )));
        }
        Ok(found)
    }

    pub async fn health(&self, kind: &Kind, json: &[u8]) -> Result<Health, CallError> {
        let health = self.0.answer(async { call!(self.0, call_get_health(kind, json)) }).await?;
        Ok(Health { message: self.0.context.printable(&health.message), ..health })
    }

    pub async fn reflect_status(&self, kind: &Kind, json: &[u8]) -> Result<Value, CallError> {
        self.map(&self.0.answer(async { call!(self.0, call_reflect_status(kind, json)) }).await?)
    }

    pub async fn aggregate_status(
        &self,
        kind: &Kind,
        json: &[u8],
        reports: &[Report],
    ) -> Result<Value, CallError> {
        let call = async { call!(self.0, call_aggregate_status(kind, json, reports)) };
        self.map(&self.0.answer(call).await?)
    }

    pub async fn retain(
        &self,
        kind: &Kind,
        desired: &[u8],
        observed: &[u8],
    ) -> Result<Value, CallError> {
        let call = async { call!(self.0, call_retain(kind, desired, observed)) };
        self.same_object(desired, &self.0.answer(call).await?)
    }

    /// Counts a call whose result the caller cannot use.
    pub fn invalid(&self, problem: &str) -> CallError {
        self.0.failed(CallError::Invalid(problem.into()))
    }

    fn map(&self, json: &[u8]) -> Result<Value, CallError> {
        let map = serde_json::from_slice(json).map(Value::Object);
        map.map_err(|_| self.invalid("it is not a JSON object"))
    }

    fn same_object(&self, before: &[u8], after: &[u8]) -> Result<Value, CallError> {
        let [before, after] = [self.map(before)?, self.map(after)?];
        match IDENTITY.iter().find(|pointer| before.pointer(pointer) != after.pointer(pointer)) {
            Some(pointer) => Err(self.invalid(&format!("`{pointer}` must stay as it is"))),
            None => Ok(after),
        }
    }
}
