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

#[tokio::test]
async fn a_long_log_is_emptied_after_its_commit_and_loses_no_row() {
    let (_folder, databases) = with_table().await;
    let database = databases.get("test");
    let insert = async |bytes: u64| {
        let mut writer = begin(&databases, Access::Write).await;
        run(&mut writer, &format!("INSERT INTO t VALUES (randomblob({bytes}))")).unwrap();
        writer.commit().unwrap();
    };
    insert(log::LONG_LOG_BYTES).await;
    assert!(database.log_bytes() > log::LONG_LOG_BYTES);
    drop(database.emptying.lock().await);
    insert(1).await;
    assert!(database.log_bytes() <= 1 << 20, "{}", database.log_bytes());
    assert_eq!(
        run(&mut begin(&databases, Access::Read).await, "SELECT sum(length(x)) FROM t").unwrap(),
        [Value::Integer(log::LONG_LOG_BYTES as i64 + 1)]
    );
}
