//! Reads a database URL. No message repeats any of it that may be a password.

use std::str::FromStr;

use sqlx::postgres::PgConnectOptions;

use crate::domain::Invalid;

const FORMS: &str = "postgres://USER:PASSWORD@HOST/NAME or sqlite://FILE";
/// What the driver understands. Its own warning about the rest quotes their values, so that one is turned off.
const PARAMETERS: &str = "application_name dbname host hostaddr options password port ssl-ca ssl-cert ssl-key ssl-mode \
                          ssl-root-cert sslcert sslkey sslmode sslrootcert statement-cache-capacity user";

pub(super) enum Location<'a> {
    Postgres(Box<PgConnectOptions>),
    Sqlite(&'a str),
}

impl<'a> Location<'a> {
    pub fn of(url: &'a str) -> Result<Self, Invalid> {
        let refuse = |why: String| Invalid::new("invalid_database", why);
        let unreadable = || refuse(format!("the database URL must be {FORMS}"));
        let rest = match url.split_once("://") {
            None if url.is_empty() => {
                return Err(refuse(format!("no database is set: set TASTEMAKER_DATABASE_URL to {FORMS}")));
            }
            Some(("sqlite", path)) if !["", ":memory:"].contains(&path) => return Ok(Self::Sqlite(path)),
            Some(("postgres" | "postgresql", rest)) => rest,
            _ => return Err(unreadable()),
        };
        // A raw / ? or # in a password ends it early, and the rest would be taken for a name or a parameter.
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if authority.contains(':') && tail.contains('@') {
            return Err(refuse(
                "the database URL is ambiguous: in a password or a name, write @ / ? # as %40 %2F %3F %23".into(),
            ));
        }
        let options = PgConnectOptions::from_str(url).map_err(|_| unreadable())?;
        let pairs = tail.split_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
        for name in pairs.filter_map(|pair| pair.split(['=', '[']).next()) {
            if !PARAMETERS.split(' ').any(|known| known == name) {
                tracing::warn!(name, "ignoring a parameter of the database URL");
            }
        }
        let name = options.get_application_name().unwrap_or("tastemaker").to_owned();
        Ok(Self::Postgres(Box::new(options.application_name(&name))))
    }
}
