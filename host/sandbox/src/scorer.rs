//! A running scorer plugin.

use std::sync::Arc;

use crate::bindings::wit::{Member, gate, scoring};
use crate::component::Compiled;
use crate::error::{CallError, LoadError};
use crate::manifest::Manifest;
use crate::pool::{Pool, call, exports};
use crate::scope::QuestionContext;
use crate::setup::Setup;
use crate::world::World;

exports!(scoring);

pub struct Scorer(Pool<scoring::Guest>);

impl Scorer {
    pub async fn start(compiled: Compiled, setup: Setup) -> Result<Self, LoadError> {
        Pool::start(compiled, setup, World::Scorer).await.map(Self)
    }

    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    /// One score for each member.
    pub async fn score(
        &self,
        binding: &gate::Binding,
        members: &[Member],
        context: &Arc<QuestionContext>,
    ) -> Result<Vec<i32>, CallError> {
        let gate::Binding { header, object, template } = binding.clone();
        let binding = &scoring::Binding { header, object, template };
        let call = async { call!(self.0, call_score(binding, members), about context) };
        let scores = self.0.answer(call).await?;
        if scores.len() != members.len() {
            let problem = format!(
                "it has {} scores for {} members; give each member one",
                scores.len(),
                members.len()
            );
            return Err(self.0.failed(CallError::Invalid(problem)));
        }
        Ok(scores)
    }
}
