//! Keeps interpreters' answers by a hash of what they were asked, so that each version of an object is read once.

use std::sync::Arc;
use std::time::Duration;

use hashlink::LinkedHashMap;
use tokio::time::Instant;

const MAX_BYTES: usize = 16 << 20;
const ENTRY_BYTES: usize = 128;

pub type Key = [u8; 32];
/// JSON, or why there is none.
pub type Answer = Result<Arc<str>, Arc<str>>;

/// The least recently used first. A failure has a time at which it is forgotten.
#[derive(Default)]
pub struct AnswerCache {
    answers: LinkedHashMap<Key, (Answer, Option<Instant>)>,
    bytes: usize,
}

impl AnswerCache {
    pub fn get(&mut self, key: &Key) -> Option<Answer> {
        let (answer, expiry) = self.answers.to_back(key)?;
        expiry.is_none_or(|time| time > Instant::now()).then(|| answer.clone())
    }

    pub fn put(&mut self, key: Key, answer: Answer, lasts: Option<Duration>) {
        self.bytes += size(&answer);
        let earlier = self.answers.insert(key, (answer, lasts.map(|it| Instant::now() + it)));
        self.bytes -= earlier.map_or(0, |(answer, _)| size(&answer));
        while self.bytes > MAX_BYTES
            && let Some((_, (oldest, _))) = self.answers.pop_front()
        {
            self.bytes -= size(&oldest);
        }
    }
}

fn size(answer: &Answer) -> usize {
    let (Ok(text) | Err(text)) = answer;
    text.len() + ENTRY_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn old_answers_make_room_and_failures_expire() {
        let mut cache = AnswerCache::default();
        let large = || Ok("x".repeat(MAX_BYTES / 3).into());
        (0..3).for_each(|number| cache.put([number; 32], large(), None));
        cache.put([3; 32], Err("no".into()), Some(Duration::from_secs(1)));
        let mut kept = || [0, 1, 2, 3].map(|number| cache.get(&[number; 32]).is_some());
        assert_eq!(kept(), [false, true, true, true]);
        tokio::time::sleep(Duration::from_secs(2)).await;
        assert_eq!(kept(), [false, true, true, false]);
    }
}
