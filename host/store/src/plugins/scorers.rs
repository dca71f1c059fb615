//! Asks the scorers that match a binding, and adds up their scores.

use moorline_core::resource::ResourceInfo;
use moorline_core::text::shortened;
use moorline_sandbox::wit::Member;
use moorline_sandbox::{QuestionContext, Scorer, World};

use super::chain::Chain;
use super::link::Link;
use super::predicates::Subject;

impl Chain {
    pub fn has_scorers(&self, info: &ResourceInfo, namespace: &str) -> bool {
        self.scorers(info, namespace).next().is_some()
    }

    /// One sum for each member. The error names the scorer that gave none.
    pub async fn scores(
        &self,
        info: &ResourceInfo,
        subject: &Subject,
        members: &[Member],
    ) -> Result<Vec<i64>, String> {
        let mut sums = vec![0; members.len()];
        for link in self.scorers(info, &subject.binding.template.namespace) {
            let failed = |cause| shortened(format!("the scorer `{}` {cause}", link.name));
            let scorer =
                link.plugin::<Scorer>().map_err(|it| failed(format!("cannot run: {it}")))?;
            let all = sums.iter_mut().zip(members.iter().cloned());
            let (sums, covered): (Vec<_>, Vec<_>) =
                all.filter(|(_, member)| link.matching().covers_member(&member.name)).unzip();
            let context = QuestionContext::new(subject.manifest.clone());
            let scores = scorer.score(&subject.binding, &covered, &context).await;
            link.note_call(scores.is_ok());
            let scores = scores.map_err(|error| failed(format!("failed: {error}")))?;
            sums.into_iter().zip(scores).for_each(|(sum, score)| *sum += i64::from(score));
        }
        Ok(sums)
    }

    fn scorers(&self, info: &ResourceInfo, namespace: &str) -> std::vec::IntoIter<&Link> {
        let all = self.of(World::Scorer).map(|link| &**link);
        let applies =
            |link: &&Link| link.matching().covers_namespace(namespace) && link.covers_type(info);
        Vec::from_iter(all.filter(applies)).into_iter()
    }
}
