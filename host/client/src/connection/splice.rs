//! Joins a caller's connection to one that leads to a member.

use std::time::Duration;

use tokio::io::{self, AsyncWriteExt};
use tokio::time::timeout;

use super::Stream;

/// How long one direction may go on after the other has ended.
const LINGER: Duration = Duration::from_secs(30);

pub async fn splice(caller: impl Stream, member: impl Stream) {
    let (mut from_caller, mut to_caller) = io::split(caller);
    let (mut from_member, mut to_member) = io::split(member);
    let up = async {
        io::copy(&mut from_caller, &mut to_member).await.ok();
        to_member.shutdown().await.ok();
        // Closing a socket that has unread bytes resets it, and the caller would lose the exit code.
        io::copy(&mut from_caller, &mut io::sink()).await.ok();
    };
    let down = async {
        io::copy(&mut from_member, &mut to_caller).await.ok();
        to_caller.shutdown().await.ok();
    };
    tokio::pin!(up, down);
    tokio::select! {
        () = &mut up => timeout(LINGER, down).await.ok(),
        () = &mut down => timeout(LINGER, up).await.ok(),
    };
}
