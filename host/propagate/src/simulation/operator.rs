//! What the operator does, well or badly.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::World;
use super::intent::{OVERRIDE_FILE, some_members};
use super::invariants::Violation;

impl World {
    pub(super) async fn act(&mut self) -> Result<(), Violation> {
        let member = self.random.random_range(0..self.members.len());
        let has_spares = self.intent.spares == [true; 3];
        let intent = &mut self.intent;
        match self.random.random_range(0..if has_spares { 23 } else { 17 }) {
            0..2 => intent.version += 1,
            2..4 => intent.replicas = self.random.random_range(1..12),
            4..7 => intent.named = some_members(&mut self.random),
            7 => intent.labelled[member] ^= true,
            8 => intent.is_divided ^= true,
            9 if self.has_gate => intent.frozen[member] ^= true,
            9 => intent.suspended[member] ^= true,
            10 => return self.copy_slowly().await,
            11 => {
                self.members[member].is_up ^= true;
                self.steps.push(format!("member {member} is up: {}", self.members[member].is_up));
                return Ok(());
            }
            choice @ 12..16 => {
                self.harm_host(choice);
                return Ok(());
            }
            16 => return self.delete_policy_during_move().await,
            _ => return self.remove_and_put_back(member).await,
        }
        intent.version += u64::from(self.random.random_bool(0.3));
        self.commit().await
    }

    pub(super) fn end_all_holds(&mut self) {
        self.members.iter_mut().for_each(|member| member.is_up = true);
        self.members.iter().for_each(|member| self.host.cordon(member.name, None));
        self.intent.suspended = [false; 3];
        self.intent.frozen = [false; 3];
        self.intent.labelled = [true; 3];
        self.intent.version += 1;
        self.steps.push(format!("the end: {:?}", self.intent));
        self.invariants.ask(&self.intent);
        self.save_all();
    }

    /// Confirms the removals that wait, but never forces a move.
    pub(super) fn confirm(&mut self) {
        self.invariants.note_confirmation();
        self.host.confirm();
    }

    pub(super) fn save_all(&mut self) {
        for (path, objects) in self.intent.files() {
            self.host.save(&path, objects);
        }
    }

    fn harm_host(&mut self, choice: u32) {
        let step = match choice {
            13 => "a backup",
            14 => "a restore",
            15 => "the data is lost",
            _ => "a restart",
        };
        self.steps.push(step.into());
        match choice {
            13 => self.host.back_up(),
            14 => self.host.restore(),
            15 => self.host.lose_data(),
            _ => self.host.restart(),
        }
        if choice >= 14 {
            self.invariants.note_lost_records();
        }
    }

    /// Saves the intent. Most ways of doing that leave the override behind for a while.
    async fn commit(&mut self) -> Result<(), Violation> {
        let way = self.random.random_range(0..8);
        let knows_override = self.host.knows_override();
        let folder = &mut self.host.folder;
        let step = match way {
            0 => {
                folder.hold_open(Some(OVERRIDE_FILE));
                "with an open file"
            }
            1 => {
                folder.check_out(true);
                "by a checkout"
            }
            2 => {
                folder.write(OVERRIDE_FILE, Err("line 1".into()));
                "with a broken file"
            }
            // An empty file counts as broken only if the host has seen it filled.
            3 if knows_override => {
                folder.write(OVERRIDE_FILE, Ok(Vec::new()));
                "with an emptied file"
            }
            _ => "at once",
        };
        self.steps.push(format!("{step}: {:?}", self.intent));
        if step != "at once" {
            let mut files = self.intent.files();
            files.pop();
            files.into_iter().for_each(|(path, objects)| self.host.save(&path, objects));
            let ticks = self.random.random_range(1..5);
            self.wait(ticks).await?;
        }
        self.invariants.ask(&self.intent);
        self.save_all();
        self.host.folder.hold_open(None);
        self.host.folder.check_out(false);
        Ok(())
    }

    /// Removes all spares, and puts one back once they wait. The other two alone would be few enough to go unasked.
    async fn remove_and_put_back(&mut self, spare: usize) -> Result<(), Violation> {
        self.intent.spares = [false; 3];
        self.commit().await?;
        self.wait(9).await?;
        self.intent.spares[spare] = true;
        self.commit().await
    }

    /// Puts the policy back once its absence has had time to count.
    async fn delete_policy_during_move(&mut self) -> Result<(), Violation> {
        self.intent.named = some_members(&mut self.random);
        self.commit().await?;
        let ticks = self.random.random_range(1..4);
        self.wait(ticks).await?;
        self.intent.lacks_policy = true;
        self.commit().await?;
        self.wait(12).await?;
        self.intent.lacks_policy = false;
        self.commit().await
    }

    /// Empties the folder, and brings the files of a new version with a pause before each.
    async fn copy_slowly(&mut self) -> Result<(), Violation> {
        self.steps.push("a slow copy".into());
        self.wait(4).await?;
        self.intent.version += 1;
        self.invariants.ask(&self.intent);
        let mut files = self.intent.files();
        files.iter().for_each(|(path, _)| self.host.save(path, None));
        files.shuffle(&mut self.random);
        for (path, objects) in files.into_iter().filter(|(_, objects)| objects.is_some()) {
            let ticks = self.random.random_range(1..5);
            self.wait(ticks).await?;
            self.host.save(&path, objects);
        }
        Ok(())
    }
}
