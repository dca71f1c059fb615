//! Writes to the history of types that belong to no member.

use moorline_core::object::{Identity, Object};
use moorline_core::resource::ResourceType;
use moorline_sandbox::wit::store::Batch;

use super::{Action, Commit, Storage, StorageError, Write};

/// No member can have this name.
const NO_MEMBER: &str = "(hub)";

impl Storage {
    /// Adds each object and deletes it again, so that only history has it. Cancel-safe.
    pub async fn append(
        &self,
        resource: &ResourceType,
        objects: &[Object],
    ) -> Result<(), StorageError> {
        let mut writes = Vec::new();
        for object in objects {
            let stored = object.to_stored("").map_err(unavailable)?;
            let Identity { namespace, name, .. } = object.identity();
            writes.extend([self.put(stored), Action::Delete].map(|action| Write {
                namespace: namespace.clone(),
                name: name.clone(),
                action,
                stamp: None,
            }));
        }
        let storage = self.clone();
        // With the lowest fence, any host may write.
        let batch = Batch { fence: 0, ..self.batch(NO_MEMBER, resource, writes, None) };
        let commit = async move { storage.send(Commit::Plain(batch)).await };
        tokio::spawn(commit).await.map_err(unavailable)?.map(drop)
    }

    /// Makes a new revision, without changing any object.
    pub async fn raise_head(&self) -> Result<(), StorageError> {
        let filler =
            Object::parse(r#"{"metadata":{"name":"filler"}}"#.into()).map_err(unavailable)?;
        self.append(&ResourceType::new("moorline.io", "v1alpha1", "fillers"), &[filler]).await
    }
}

fn unavailable(error: impl ToString) -> StorageError {
    StorageError::Unavailable(error.to_string())
}
