//! Reads a database URL. No message repeats any of it that may be a password.

use std::{env, str::FromStr};

use sqlx::postgres::{PgConnectOptions, PgSslMode};

use super::sqlite::SqliteFile;
use crate::domain::Invalid;

pub(super) const FORMS: &str = "postgres://USER:PASSWORD@HOST/NAME or sqlite://FILE";
/// What the driver understands. Its own warning about the rest quotes their values, so that one is turned off.
const PARAMETERS: &str = "application_name dbname host hostaddr options password port ssl-ca ssl-cert ssl-key ssl-mode \
                          ssl-root-cert sslcert sslkey sslmode sslrootcert statement-cache-capacity user";
const ROOT_CERTIFICATE: [&str; 3] = ["sslrootcert", "ssl-root-cert", "ssl-ca"];

pub(super) enum Location<'a> {
    Postgres { options: Box<PgConnectOptions>, keeps_statements: bool },
    Sqlite(SqliteFile<'a>),
}

impl<'a> Location<'a> {
    pub fn of(url: &'a str) -> Result<Self, Invalid> {
        let unreadable = || refuse(format!("the database URL must be {FORMS}"));
        let rest = match url.split_once("://") {
            None if url.is_empty() => {
                return Err(refuse(format!("no database is set: set TASTEMAKER_DATABASE_URL to {FORMS}")));
            }
            _ if let Some(rest) = url.strip_prefix("sqlite:") => {
                return SqliteFile::named(rest.trim_prefix("//")).map(Self::Sqlite);
            }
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
        let pairs = tail.split_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
        let (mut names_authority, mut keeps_statements) = (env::var_os("PGSSLROOTCERT").is_some(), true);
        for pair in pairs.filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once(['=', '[']).unwrap_or((pair, ""));
            check_parameter(name, value)?;
            keeps_statements &= (name, value) != ("statement-cache-capacity", "0");
            names_authority |= ROOT_CERTIFICATE.contains(&name);
        }
        // The driver takes a mode that it cannot read for "prefer".
        if let Some(mode) = env::var_os("PGSSLMODE") {
            check_mode("PGSSLMODE", &mode.to_string_lossy())?;
        }
        let options = verifying(PgConnectOptions::from_str(url).map_err(|_| unreadable())?, names_authority);
        let name = options.get_application_name().unwrap_or("tastemaker").to_owned();
        // A pooler would refuse this setting, and floats travel in binary anyway.
        Ok(Self::Postgres {
            options: Box::new(options.application_name(&name).extra_float_digits(None)),
            keeps_statements,
        })
    }
}

pub(super) fn refuse(why: String) -> Invalid {
    Invalid::new("invalid_database", why)
}

fn check_mode(source: &str, mode: &str) -> Result<(), Invalid> {
    let unknown = || refuse(format!("{source} must be disable, allow, prefer, require, verify-ca or verify-full"));
    mode.parse::<PgSslMode>().is_ok().ok_or_else(unknown)
}

/// An unknown parameter is passed over, unless it may have been meant to protect the link.
fn check_parameter(name: &str, value: &str) -> Result<(), Invalid> {
    if ["sslmode", "ssl-mode"].contains(&name) {
        return check_mode("the database URL's sslmode", value);
    }
    if PARAMETERS.split(' ').any(|known| known == name) {
        return Ok(());
    }
    if ["ssl", "tls"].iter().any(|word| name.to_lowercase().contains(word)) || value.starts_with("verify") {
        let known = "sslmode, sslrootcert, sslcert and sslkey";
        return Err(refuse(format!("the database URL's parameter {name:?} is unknown: TLS is set by {known}")));
    }
    tracing::warn!(name, "ignoring a parameter of the database URL");
    Ok(())
}

/// Checks the server's certificate whenever there is an authority to check it against, as psql does. The driver trusts
/// the public authorities too, so that check is worth nothing without that of the host's name.
fn verifying(options: PgConnectOptions, names_authority: bool) -> PgConnectOptions {
    use PgSslMode::{Allow, Prefer, Require, VerifyCa, VerifyFull};
    let is_local = options.get_socket().is_some() || options.get_host().starts_with('/');
    let usual_authority = env::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|path| path.exists());
    match (options.get_ssl_mode(), usual_authority) {
        (Allow | Prefer | Require, _) if names_authority && !is_local => options.ssl_mode(VerifyFull),
        (Require | VerifyFull, Some(path)) if !names_authority => options.ssl_root_cert(path).ssl_mode(VerifyFull),
        (VerifyCa, Some(path)) if !names_authority => options.ssl_root_cert(path),
        _ => options,
    }
}
