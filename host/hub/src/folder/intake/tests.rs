//! Each object is a letter, with a size after a colon if that matters.

use moorline_store::deletion_guard::{State, now};
use serde_json::json;
use tokio::time::advance;

use super::*;
use crate::folder::in_memory::MemoryFolder;
use crate::view::uid_of;

struct Hub {
    folder: MemoryFolder,
    guard: DeletionGuard,
}

impl Hub {
    async fn start(takes_parts: bool) -> Self {
        let guard = DeletionGuard::in_memory(State::default());
        let mut hub = Self { folder: MemoryFolder::new(takes_parts), guard };
        hub.edit("a.yaml=a,b sub/c.yaml=c sub/d.yaml=d");
        hub.after(COPY_PAUSE).await;
        hub
    }

    /// Each file is such as `dir/a.yaml=a,b`. `!` stands for one that does not parse, and `-` for one that has gone.
    fn edit(&mut self, files: &str) {
        for (path, content) in files.split(' ').filter_map(|file| file.split_once('=')) {
            let thing = |name: &str| {
                let (name, size) = name.split_once(':').unwrap_or((name, ""));
                json!({"apiVersion": "v1", "kind": "Thing", "metadata": {"name": name}, "size": size})
            };
            match content {
                "-" => self.folder.remove(path),
                "!" => self.folder.write(path, Err("line 1".into())),
                _ => {
                    self.folder.write(path, Ok(content.split_terminator(',').map(thing).collect()))
                }
            }
        }
        self.folder.step(&self.guard);
    }

    /// The objects once this much time has passed.
    async fn after(&mut self, pause: Duration) -> String {
        advance(pause).await;
        self.folder.step(&self.guard);
        let describe = |(id, object): (&Id, &Arc<Value>)| {
            format!("{}{}", id.name, object["size"].as_str().unwrap())
        };
        self.folder.objects().map(describe).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_whole_reading_is_taken_in() {
    for (case, files, whole, in_parts) in [
        ("edited and removed", "a.yaml=a:2 sub/d.yaml=-", "a2c", "a2c"),
        ("moved", "a.yaml=- all.yaml=a,b", "abcd", "abcd"),
        ("another file is broken", "a.yaml=a:2 sub/c.yaml=!", "abcd", "a2bcd"),
        ("a new file is broken", "a.yaml=a:2,b new.yaml=!", "abcd", "a2bcd"),
        ("an emptied file", "a.yaml= sub/c.yaml=c:2", "abcd", "abc2d"),
        ("a new empty file", "new.yaml= sub/c.yaml=c:2", "abc2d", "abc2d"),
        ("a duplicate", "a.yaml=a:2 sub/c.yaml=c,a", "abcd", "a2bcd"),
        ("a missing subfolder", "sub/c.yaml=- sub/d.yaml=- a.yaml=a:2", "a2cd", "a2cd"),
    ] {
        for (takes_parts, want) in [(false, whole), (true, in_parts)] {
            let mut hub = Hub::start(takes_parts).await;
            files.split(' ').for_each(|file| hub.edit(file));
            assert_eq!(hub.after(COPY_PAUSE).await, want, "{case}, {takes_parts}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_edit_waits_for_a_moment_and_beside_a_removal_for_longer() {
    let mut hub = Hub::start(false).await;
    let moment = Duration::from_millis(300);
    hub.edit("a.yaml=a:2,b");
    assert_eq!([hub.after(moment).await, hub.after(moment).await], ["abcd", "a2bcd"]);
    hub.edit("a.yaml=a:3");
    assert_eq!([hub.after(moment * 2).await, hub.after(COPY_PAUSE).await], ["a2bcd", "a3cd"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_taken_in_while_a_file_is_open_however_long_that_lasts() {
    let mut hub = Hub::start(false).await;
    hub.folder.hold_open(Some("sub/c.yaml"));
    hub.edit("a.yaml=a:2,b");
    assert_eq!(hub.after(Duration::from_secs(86_400)).await, "abcd");
    let Progress::Blocked(problems) = hub.folder.step(&hub.guard) else { panic!() };
    assert!(problems[0].contains("sub/c.yaml is open for writing"), "{problems:?}");
    hub.folder.hold_open(None);
    assert_eq!(hub.after(COPY_PAUSE).await, "a2bcd");
}

#[tokio::test(start_paused = true)]
async fn what_was_missing_from_an_empty_folder_stays_until_it_is_back_or_confirmed() {
    let mut hub = Hub::start(false).await;
    hub.edit("a.yaml=- sub/c.yaml=- sub/d.yaml=-");
    hub.edit("a.yaml=a sub/c.yaml=c");
    assert_eq!(hub.after(COPY_PAUSE * 10).await, "abcd");
    hub.edit("sub/d.yaml=d");
    assert_eq!(hub.after(COPY_PAUSE).await, "abcd");

    let group = hub.guard.state().groups().remove(0);
    assert_eq!(group.items, ["Thing b"]);
    hub.guard.state().confirm(&group.id, now());
    hub.guard.state().judge_unsaved(|_| 0, now());
    assert_eq!(hub.after(Duration::ZERO).await, "acd");
}

#[tokio::test(start_paused = true)]
async fn an_object_keeps_its_uid_and_only_new_content_is_a_new_generation() {
    let mut hub = Hub::start(false).await;
    let first = |hub: &Hub| hub.folder.objects().next().unwrap().1.clone();
    let before = first(&hub);
    for (files, generation) in [("a.yaml=b new.yaml=a", 1), ("new.yaml=a:2", 2), ("new.yaml=!", 2)]
    {
        hub.edit(files);
        hub.after(COPY_PAUSE).await;
        let now = first(&hub);
        assert_eq!(uid_of(&now), uid_of(&before));
        assert_eq!(now["metadata"]["generation"], generation);
    }
}
