//! What hosts need in order to use the store together.

use moorline_relational::{Database, integer, raise_fence, text, unsigned};
use moorline_sdk::sharing::{Activity, Note, NotePage, ResourceType, Sharing, Standing};
use moorline_sdk::sql::Value;
use moorline_sdk::storage::Result;

use crate::Postgres;
use crate::schema::{self, Condition, NOW};

/// A note may be as large as a member's whole discovery.
const NOTES_IN_A_STEP: u64 = 16;

impl Sharing for Postgres {
    fn expect(&mut self, revision: u64) {
        self.expected = revision;
    }

    fn news(&self, since: u64) -> Result<Standing> {
        let database = Database::bare(self, false)?;
        let (head, generation) = match schema::enter(&database, false, self.expected) {
            Ok(Condition::Sound { head, generation }) => (head, generation),
            Ok(Condition::Unopened) => return Ok(Standing::Unopened),
            Ok(Condition::Lost) => return Ok(Standing::Lost),
            Err(error) => {
                drop(database);
                let exists = schema::exists(&Database::bare(self, false)?)?;
                return if exists { Err(error) } else { Ok(Standing::Unopened) };
            }
        };
        let mut changed = Vec::new();
        if head > since {
            changed = database.rows(
                "SELECT api_group, version, plural FROM types t
                 WHERE EXISTS (SELECT FROM log WHERE type = t.id AND revision > ?1 OFFSET 0)",
                &[integer(since)],
            )?;
        }
        Ok(Standing::Sound(Activity {
            head,
            generation,
            changed: changed.into_iter().map(resource_type).collect::<Result<_>>()?,
            noted: database.number("SELECT coalesce(max(serial), 0) FROM notes", &[])?,
        }))
    }

    fn claim(&self, member: String, fence: u64) -> Result<Vec<(ResourceType, String)>> {
        let rows = Database::write(self, |database| {
            raise_fence(database, &member, fence)?;
            database.rows(
                "SELECT api_group, version, plural, c.text FROM types t,
                 LATERAL (SELECT text FROM checkpoints WHERE type = t.id AND member = ?1 OFFSET 0) c",
                &[member.as_str().into()],
            )
        })?;
        let read = |[group, version, plural, checkpoint]: [Value; 4]| {
            Ok((resource_type([group, version, plural])?, text(checkpoint)?))
        };
        rows.into_iter().map(read).collect()
    }

    fn leave_notes(&self, notes: Vec<Note>) -> Result<()> {
        // The clock keeps serials rising across a restore.
        let statement = format!(
            "INSERT INTO notes VALUES (?1, greatest({NOW}, (SELECT max(serial) + 1 FROM notes)), ?2, ?3)
             ON CONFLICT (name) DO UPDATE SET serial = excluded.serial, fence = excluded.fence, text = excluded.text
             WHERE notes.fence <= excluded.fence"
        );
        Database::write(self, |database| {
            for Note { name, fence, text } in notes {
                database.execute(&statement, &[name.into(), integer(fence), text.into()])?;
            }
            database.announce();
            Ok(())
        })
    }

    fn notes(&self, after: u64) -> Result<NotePage> {
        let rows = Database::read(self)?.rows(
            "SELECT serial, name, fence, text FROM notes WHERE serial > ?1 ORDER BY serial LIMIT ?2",
            &[integer(after), integer(NOTES_IN_A_STEP)],
        )?;
        let mut page = NotePage { notes: Vec::new(), through: after };
        for [serial, name, fence, content] in rows {
            let content = content.non_null().map(text).transpose()?;
            page.notes.push(Note { name: text(name)?, fence: unsigned(fence)?, text: content });
            page.through = unsigned(serial)?;
        }
        Ok(page)
    }

    fn reserve(&self, tenant: String, milliseconds: u32) -> Result<Option<String>> {
        let name = || Value::from(tenant.as_str());
        let mut others = Database::write(self, |database| {
            database.execute(
                &format!("DELETE FROM tenant WHERE name = ?1 OR until < {NOW}"),
                &[name()],
            )?;
            database.execute(
                &format!("INSERT INTO tenant SELECT ?1::bytea, {NOW} + ?2 WHERE NOT EXISTS (SELECT FROM tenant)"),
                &[name(), integer(u64::from(milliseconds) * 1000)],
            )?;
            database.rows("SELECT name FROM tenant WHERE name <> ?1", &[name()])
        })?;
        others.pop().map(|[other]| text(other)).transpose()
    }
}

fn resource_type([group, version, plural]: [Value; 3]) -> Result<ResourceType> {
    Ok(ResourceType { group: text(group)?, version: text(version)?, plural: text(plural)? })
}
