//! A running audit plugin. Its messages come back printable, and without the secrets of its settings.

use crate::bindings::wit::inspection::{self, Finding};
use crate::bindings::wit::{Header, Member};
use crate::component::Compiled;
use crate::error::{CallError, LoadError};
use crate::manifest::Manifest;
use crate::pool::{Pool, call, exports};
use crate::setup::Setup;
use crate::stats::{Counted, is_label};
use crate::world::World;

const MAX_FINDINGS: usize = 64;

exports!(inspection);

pub struct Audit(Pool<inspection::Guest>);

impl Audit {
    pub async fn start(compiled: Compiled, setup: Setup) -> Result<Self, LoadError> {
        Pool::start(compiled, setup, World::Audit).await.map(Self)
    }

    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    pub async fn inspect(
        &self,
        header: &Header,
        object: &[u8],
        member: &Member,
    ) -> Result<Vec<Finding>, CallError> {
        let call = async { call!(self.0, call_inspect(header, object, member)) };
        let mut findings = self.0.answer(call).await?;
        if findings.len() > MAX_FINDINGS || findings.iter().any(|it| !is_label(&it.rule)) {
            let rule = format!(
                "an object may have {MAX_FINDINGS} findings, and a rule's name is 1 to 63 letters, digits, `-` and `_`"
            );
            return Err(self.0.failed(CallError::Invalid(rule)));
        }
        findings.iter_mut().for_each(|it| it.message = self.0.context.printable(&it.message));
        let verdict = if findings.is_empty() { Counted::Clean } else { Counted::Flagged };
        self.0.context.setup.stats.count(verdict);
        Ok(findings)
    }
}
