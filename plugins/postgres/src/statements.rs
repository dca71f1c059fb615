//! The statements that apply to many rows. Each runs once, with an array for each column of its parameters.
//!
//! A plan is made once, perhaps while a table is empty. `LATERAL` with `OFFSET 0` leaves the planner no other than one
//! lookup for each row of parameters.

use moorline_relational::Each;

pub fn text_of(statement: Each) -> &'static str {
    match statement {
        Each::Get => {
            "SELECT v.revision, (SELECT body FROM bodies WHERE revision = v.revision)
             FROM unnest($1::bytea[], $2::bytea[], $3::bytea[], $4::bytea[], $5::bytea[], $6::bytea[]) u(g, v, p, m, s, n),
             LATERAL (SELECT id FROM types WHERE (api_group, version, plural) = (u.g, u.v, u.p) OFFSET 0) t,
             LATERAL (SELECT revision FROM versions
                      WHERE (type, member, namespace, name) = (t.id, u.m, u.s, u.n) AND superseded IS NULL OFFSET 0) v"
        }
        Each::Body => {
            "SELECT b.body FROM unnest($1::int8[]) WITH ORDINALITY u(r, place),
             LATERAL (SELECT body FROM bodies WHERE revision = u.r OFFSET 0) b ORDER BY u.place"
        }
        Each::Live => {
            "SELECT u.i, v.revision, v.digest, v.size
             FROM unnest($1::int8[], $2::int8[], $3::bytea[], $4::bytea[], $5::bytea[]) u(i, t, m, s, n),
             LATERAL (SELECT revision, digest, size FROM versions
                      WHERE (type, member, namespace, name) = (u.t, u.m, u.s, u.n) AND superseded IS NULL OFFSET 0) v"
        }
        Each::TermId => {
            "SELECT u.i, t.id FROM unnest($1::int8[], $2::int8[], $3::bytea[], $4::bytea[]) u(i, t, n, v),
             LATERAL (SELECT id FROM terms WHERE (type, name, value) = (u.t, u.n, u.v) OFFSET 0) t"
        }
        Each::TermsOf => {
            "SELECT revision, to_json(terms)::text FROM versions WHERE revision = ANY ($1::int8[])"
        }
        Each::AddTerm => {
            "INSERT INTO terms SELECT * FROM unnest($1::int8[], $2::int8[], $3::bytea[], $4::bytea[])"
        }
        Each::AddVersion => {
            "INSERT INTO versions (revision, type, member, namespace, name, created, size, digest, terms)
             SELECT r, t, m, s, n, c, z, d, translate(ids, '[]', '{}')::int8[]
             FROM unnest($1::int8[], $2::int8[], $3::bytea[], $4::bytea[], $5::bytea[], $6::int8[], $7::int8[],
                         $8::bytea[], $9::text[]) u(r, t, m, s, n, c, z, d, ids)"
        }
        Each::AddBody => "INSERT INTO bodies SELECT * FROM unnest($1::int8[], $2::bytea[])",
        Each::AddPosting => "INSERT INTO postings SELECT * FROM unnest($1::int8[], $2::int8[])",
        Each::AddChange => "INSERT INTO log SELECT * FROM unnest($1::int8[], $2::int8[], $3::int8[])",
        Each::Supersede => {
            "UPDATE versions SET superseded = ($2::int8[])[array_position($1::int8[], revision)]
             WHERE revision = ANY ($1::int8[])"
        }
        Each::SetStamp => {
            "INSERT INTO stamps SELECT * FROM unnest($1::int8[], $2::bytea[], $3::bytea[], $4::bytea[], $5::bytea[])
             ON CONFLICT (type, member, namespace, name)
             DO UPDATE SET stamp = excluded.stamp WHERE stamps.stamp <> excluded.stamp"
        }
        Each::RemoveStamp => {
            "DELETE FROM stamps WHERE ctid = ANY (ARRAY(
                SELECT found.ctid FROM unnest($1::int8[], $2::bytea[], $3::bytea[], $4::bytea[]) u(t, m, s, n),
                LATERAL (SELECT ctid FROM stamps
                         WHERE (type, member, namespace, name) = (u.t, u.m, u.s, u.n) OFFSET 0) found))"
        }
        Each::RemoveVersion => "DELETE FROM versions WHERE revision = ANY ($1::int8[])",
        Each::RemoveBody => "DELETE FROM bodies WHERE revision = ANY ($1::int8[])",
        Each::RemovePosting => {
            "DELETE FROM postings WHERE ctid = ANY (ARRAY(
                SELECT found.ctid FROM unnest($1::int8[], $2::int8[]) u(t, r),
                LATERAL (SELECT ctid FROM postings WHERE (term, revision) = (u.t, u.r) OFFSET 0) found))"
        }
        Each::RemoveTerm => {
            "DELETE FROM terms WHERE id = ANY ($1::int8[])
             AND NOT EXISTS (SELECT FROM postings WHERE term = terms.id OFFSET 0)"
        }
        Each::LatestSeries => {
            "SELECT u.i, v.id, v.part, v.base, e.count, e.min, e.max
             FROM unnest($1::int8[], $2::int8[], $3::bytea[], $4::bytea[], $5::bytea[]) u(i, t, m, s, n),
             LATERAL (SELECT id, part, base FROM history_series
                      WHERE (type, member, namespace, name) = (u.t, u.m, u.s, u.n) ORDER BY id + 0 DESC LIMIT 1) v,
             LATERAL (SELECT count(*), min(moment), max(moment) FROM history_entries WHERE series = v.id) e"
        }
        Each::PartOfSeries => "SELECT id, part FROM history_series WHERE id = ANY ($1::int8[])",
        Each::EndedVersion => {
            "SELECT e.delta, v.base, p.filters FROM unnest($1::int8[]) WITH ORDINALITY u(r, place),
             LATERAL (SELECT delta, series FROM history_entries WHERE revision = u.r OFFSET 0) e,
             LATERAL (SELECT base, part FROM history_series WHERE id = e.series OFFSET 0) v,
             LATERAL (SELECT filters FROM history_parts WHERE id = v.part OFFSET 0) p ORDER BY u.place"
        }
        Each::AddSeries => {
            "INSERT INTO history_series SELECT * FROM unnest(
                $1::int8[], $2::int8[], $3::int8[], $4::bytea[], $5::bytea[], $6::bytea[], $7::int8[], $8::bytea[])"
        }
        Each::AddEntry => {
            "INSERT INTO history_entries SELECT * FROM unnest(
                $1::int8[], $2::int8[], $3::int8[], $4::int8[], $5::int8[], $6::int8[], $7::bytea[], $8::bytea[])"
        }
        Each::RemoveEntry => "DELETE FROM history_entries WHERE revision = ANY ($1::int8[])",
        Each::RemoveSeries => {
            "DELETE FROM history_series WHERE id = ANY ($1::int8[])
             AND NOT EXISTS (SELECT FROM history_entries WHERE series = history_series.id OFFSET 0) RETURNING size"
        }
        Each::SetSpan => {
            "INSERT INTO history_spans
             SELECT * FROM unnest($1::bytea[], $2::int8[], $3::int8[], $4::int8[], $5::bytea[], $6::bytea[])
             ON CONFLICT (member, since, digest) DO UPDATE SET until = excluded.until, note = excluded.note"
        }
    }
}
