use super::*;

async fn begin(folder: &Databases, access: Access) -> Transaction {
    folder.get("test").begin(access, Instant::now() + Duration::from_secs(60)).await.unwrap()
}

fn run(transaction: &mut Transaction, statement: &str) -> Result<Vec<Value>, Error> {
    transaction.run(statement, std::iter::once(&[][..]), 1 << 20).map(|rows| rows.cells)
}

async fn with_table() -> (tempfile::TempDir, Databases) {
    let folder = tempfile::tempdir().unwrap();
    let databases = Databases::new(folder.path().to_owned());
    let mut transaction = begin(&databases, Access::Write).await;
    run(&mut transaction, "CREATE TABLE t (x)").unwrap();
    transaction.commit().unwrap();
    (folder, databases)
}

#[tokio::test]
async fn sql_cannot_reach_other_files_or_end_its_own_transaction() {
    let (folder, databases) = with_table().await;
    let other = folder.path().join("other.db");
    let mut transaction = begin(&databases, Access::Write).await;
    for statement in [
        format!("ATTACH '{}' AS other", other.display()),
        format!("ATTACH '{}' || '' AS other", other.display()),
        format!("VACUUM INTO '{}'", other.display()),
        format!("SELECT load_extension('{}')", other.display()),
        "PRAGMA secure_delete = OFF".into(),
        "SELECT * FROM pragma_database_list".into(),
        "COMMIT".into(),
        "SELECT 1; COMMIT".into(),
    ] {
        assert!(run(&mut transaction, &statement).is_err(), "{statement}");
    }
    assert!(!other.exists());
}

#[tokio::test]
async fn sql_cannot_reach_the_extensions_that_handle_pointers() {
    let (_folder, databases) = with_table().await;
    let mut transaction = begin(&databases, Access::Write).await;
    let name = [Value::Text("simple".into())];
    assert!(
        transaction.run("SELECT FTS3_tokenizer(?1)", std::iter::once(&name[..]), 1 << 20).is_err()
    );
    let created = run(&mut transaction, "CREATE VIRTUAL TABLE words USING fts3(word)");
    assert!(matches!(created, Err(Error::Denied(_))), "{created:?}");
    assert_eq!(
        run(&mut transaction, "SELECT count(*) FROM json_each('[1, 2]')").unwrap(),
        [Value::Integer(2)]
    );
}

#[tokio::test]
async fn a_reader_neither_waits_for_the_writer_nor_sees_or_makes_writes() {
    let (_folder, databases) = with_table().await;
    let mut writer = begin(&databases, Access::Write).await;
    run(&mut writer, "INSERT INTO t VALUES (1)").unwrap();
    let mut reader = begin(&databases, Access::Read).await;
    assert_eq!(run(&mut reader, "SELECT count(*) FROM t").unwrap(), [Value::Integer(0)]);
    drop(writer);
    assert!(run(&mut reader, "INSERT INTO t VALUES (2)").is_err());
    assert_eq!(
        run(&mut begin(&databases, Access::Write).await, "SELECT count(*) FROM t").unwrap(),
        [Value::Integer(0)]
    );
}

#[tokio::test]
async fn an_endless_statement_ends_at_the_limit_on_size_or_time() {
    let (_folder, databases) = with_table().await;
    let endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";
    let rows =
        run(&mut begin(&databases, Access::Read).await, &format!("{endless} SELECT i FROM n"));
    assert_eq!(rows, Err(Error::TooLarge));
    let mut overdue = databases.get("test").begin(Access::Read, Instant::now()).await.unwrap();
    assert_eq!(run(&mut overdue, &format!("{endless} SELECT count(*) FROM n")), Err(out_of_time()));
}

async fn insert(databases: &Databases, bytes: u64) {
    let mut writer = begin(databases, Access::Write).await;
    run(&mut writer, &format!("INSERT INTO t VALUES (zeroblob({bytes}))")).unwrap();
    writer.commit().unwrap();
}

fn stored_bytes(transaction: &mut Transaction) -> u64 {
    match run(transaction, "SELECT coalesce(sum(length(x)), 0) FROM t").unwrap()[..] {
        [Value::Integer(bytes)] => bytes as u64,
        ref other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_long_log_starts_over_while_commits_keep_coming_and_loses_no_row() {
    let (_folder, databases) = with_table().await;
    let database = databases.get("test");
    let mut written = log::LONG_LOG_BYTES;
    insert(&databases, written).await;
    while database.log_bytes() > log::LONG_LOG_BYTES {
        // Much later, SQLite would do it by itself.
        assert!(database.log_bytes() < 3 * log::LONG_LOG_BYTES, "the log never started over");
        tokio::time::sleep(Duration::from_millis(10)).await;
        insert(&databases, 1).await;
        written += 1;
    }
    assert_eq!(stored_bytes(&mut begin(&databases, Access::Read).await), written);
}

#[tokio::test]
async fn the_log_is_cut_once_commits_pause_and_its_readers_have_ended() {
    let (folder, databases) = with_table().await;
    let database = databases.get("test");
    let written = log::SHORT_LOG_BYTES;
    let until = async |condition: &dyn Fn() -> bool| {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !condition() {
            assert!(Instant::now() < deadline, "the log has {} bytes", database.log_bytes());
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    insert(&databases, written).await;
    let mut reader = begin(&databases, Access::Read).await;
    assert_eq!(stored_bytes(&mut reader), written);
    until(&|| folder.path().join("test.db").metadata().unwrap().len() > written).await;
    drop(database.emptying.lock().await);
    assert_eq!(stored_bytes(&mut reader), written);
    drop(reader);
    until(&|| database.log_bytes() == 0).await;
    assert_eq!(stored_bytes(&mut begin(&databases, Access::Read).await), written);
}
