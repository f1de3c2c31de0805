//! Passwords travel under TLS and never show in a log or an error, and the tables are closed to other roles.

use crate::{commands::assert_says, database::Database};

#[test]
fn no_mistake_in_giving_a_password_or_a_key_repeats_it() {
    let scratch = Database::sqlite();
    scratch.save("bare.toml", "[database]\nurl = postgres://me:hunter2@localhost/db\n");
    scratch.save("key.toml", "[access]\nadmin_key = hunter2\n");
    scratch.save("section.toml", "database = \"postgres://me:hunter2@localhost/db\"\n");
    // A port of our own that refuses connections.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let place = closed.local_addr().unwrap();
    for (url, line, says) in [
        ("", "train", "no database is set"),
        ("", "train --config bare.toml", "line 2"),
        ("", "train --config key.toml", "line 2"),
        ("", "train --config section.toml", "database"),
        ("", "train postgres://me:hunter2@localhost/db", "unexpected argument"),
        ("", "train postgres://me@localhost/db?password=hunter2", "unexpected argument"),
        ("", "train postgres://me:hunter2@localhost/db?password=a@hunter2", "unexpected argument"),
        ("mysql://me:hunter2@localhost/db", "train", "must be postgres://USER:PASSWORD@HOST/NAME"),
        ("postgres://me:1?hunter2@localhost/db", "train", "%3F"),
        ("postgres://me:/hunter2@localhost/db", "train", "%2F"),
        (&format!("postgres://me:hunter2@{place}/db"), "train", "refused"),
        (&format!("postgres://me@{place}/db?sslpassword=hunter2"), "train", "sslpassword"),
        (&format!("postgres://me:hunter2@{place}/db?sslmod=require"), "train", "\"sslmod\" is unknown"),
        (&format!("postgres://me:hunter2@{place}/db?sslmode=verify_full"), "train", "sslmode must be"),
    ] {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_tastemaker"));
        command.current_dir(&scratch.folder).args(line.split(' '));
        let output =
            command.envs((!line.contains("--config")).then_some(("TASTEMAKER_DATABASE_URL", url))).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert_says(&error, &[says]);
        assert!(!output.status.success() && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_misspelt_pgsslmode_is_refused() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let database = Database { url: format!("postgres://me@{}/db", closed.local_addr().unwrap()), ..Database::sqlite() };
    let output = database.command(&["train"]).env("PGSSLMODE", "verify_full").output().unwrap();
    assert_says(&String::from_utf8(output.stderr).unwrap(), &["PGSSLMODE must be", "verify-full"]);
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres's programs"]
async fn default_grants_open_no_table_of_ours_and_a_deliberate_one_stays() {
    let cluster = crate::cluster::Cluster::new(&std::env::temp_dir());
    cluster.start();
    let database = cluster.database();
    for sql in [
        "CREATE ROLE anon",
        "CREATE ROLE analyst",
        "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO anon",
        "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC",
        "CREATE TABLE theirs (id TEXT)",
    ] {
        database.execute(sql).await;
    }
    let open_to = async |role: &str| {
        let is_open = format!("has_table_privilege('{role}', oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')");
        let tables = "pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace";
        database.texts(&format!("SELECT relname::text FROM {tables} AND {is_open} ORDER BY 1")).await
    };
    database.open().await.close().await;
    assert_eq!(open_to("anon").await, ["theirs"]);

    database.execute("GRANT SELECT ON tastemaker_ratings TO analyst").await;
    cluster.run("pg_dump --format=custom --table='tastemaker_*' --file=backup postgres");
    cluster.run("pg_restore --clean --if-exists --single-transaction --dbname=postgres backup");
    assert!(open_to("anon").await.len() > 10, "a restore should bring the grants back");
    database.open().await.close().await;
    assert_eq!(open_to("anon").await, ["theirs"]);
    assert_eq!(open_to("analyst").await, ["tastemaker_ratings", "theirs"]);
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres's programs and openssl"]
async fn it_reaches_postgres_over_tls_and_refuses_a_certificate_that_it_cannot_verify() {
    let cluster = crate::cluster::Cluster::new(&std::env::temp_dir());
    let new_key = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
    cluster.run(&format!("{new_key} -subj /CN=authority -keyout authority.key -out authority.crt"));
    cluster.run(&format!(
        "{new_key} -subj /CN=localhost -CA authority.crt -CAkey authority.key -keyout data/server.key -out data/server.crt \
         -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    ));
    cluster.run(&format!("{new_key} -subj /CN=stranger -keyout stranger.key -out stranger.crt"));
    cluster.configure("ssl = on");
    cluster.start();
    cluster.run("psql -c \"ALTER USER postgres PASSWORD 'hunter2'\" && echo 'hostssl all all all scram-sha-256' >data/pg_hba.conf");
    cluster.run("pg_ctl restart -w -D data -l log");
    let verified = format!("sslmode=verify-full&sslrootcert={}", cluster.folder.path().join("authority.crt").display());
    let at = |login: &str, query: &str| Database {
        url: format!("postgres://postgres:{login}:{}/postgres?{query}", cluster.port),
        ..Database::sqlite()
    };

    let database = at("hunter2@localhost", &verified);
    let app = database.process(&["log.level=trace"]).await;
    assert_eq!(app.rate("a", "x").await, Some(200));
    assert!(app.log().contains("opened Postgres") && !app.log().contains("hunter2"));
    let [authority, stranger] = ["authority.crt", "stranger.crt"].map(|name| cluster.folder.path().join(name));
    let required = |root: &std::path::Path| format!("sslmode=require&sslrootcert={}", root.display());
    at("hunter2@localhost", &required(&authority)).run("export out").unwrap();
    let unverified = at("hunter2@localhost", "sslmode=require");
    unverified.run("export out").unwrap();
    let home = unverified.folder.path();
    std::fs::create_dir(home.join(".postgresql")).unwrap();
    std::fs::copy(&stranger, home.join(".postgresql/root.crt")).unwrap();
    for (name, value) in [("PGSSLROOTCERT", stranger.as_path()), ("HOME", home)] {
        let output = unverified.command(&["export", "out"]).env(name, value).output().unwrap();
        assert_says(&String::from_utf8(output.stderr).unwrap(), &["UnknownIssuer"]);
    }
    for (login, query, says) in [
        ("hunter2@localhost", required(&stranger).as_str(), "UnknownIssuer"),
        ("hunter2@localhost", &format!("sslrootcert={}", stranger.display()), "UnknownIssuer"),
        ("hunter2@localhost", "sslmode=verify-full", "UnknownIssuer"),
        ("hunter2@127.0.0.1", &verified, "not valid for name"),
        ("hunter2@localhost", "sslmode=disable", "no encryption"),
        ("hunter22@localhost", &verified, "password authentication failed"),
    ] {
        let error = at(login, query).run("train").unwrap_err();
        assert!(error.contains(says) && !error.contains("hunter2"), "{error}");
    }
}
