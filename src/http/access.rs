//! Who is calling, and what they may do.

use std::{
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use axum::{
    extract::FromRequestParts,
    http::{header, request::Parts},
};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};
use jiff::SignedDuration;
use jsonwebtoken::DecodingKey;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{App, Error, Result, provider::Provider, tokens::Token};
use crate::{
    domain::{Id, Invalid, quoted},
    state::State,
};

/// Too many to guess over a network.
const KEY_BYTES: usize = 16;
/// Any token lets its holder guess at the secret offline. RFC 7518 asks for this many with HS256.
const SECRET_BYTES: usize = 32;

/// `config/default.toml` explains each setting. Secrets never print.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "secrets")]
    pub admin_key: Vec<SecretString>,
    #[serde(deserialize_with = "secrets")]
    pub write_key: Vec<SecretString>,
    #[serde(deserialize_with = "secrets")]
    pub read_key: Vec<SecretString>,
    #[serde(deserialize_with = "secrets")]
    pub metrics_key: Vec<SecretString>,
    #[serde(deserialize_with = "secrets")]
    pub token_secret: Vec<SecretString>,
    pub jwks_url: String,
    pub issuer: String,
    pub audience: String,
    pub user_claim: String,
    pub jwks_refresh: SignedDuration,
    pub token_rows_per_minute: NonZeroU32,
    pub public_attributes: Vec<String>,
    pub origins: Vec<String>,
}

/// One or a list. Serde's own error for the wrong one of those would quote the secret.
fn secrets<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<SecretString>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a key in quotes, or a list of them")]
    enum Secrets {
        One(SecretString),
        Several(Vec<SecretString>),
    }
    Ok(match Secrets::deserialize(deserializer)? {
        Secrets::One(secret) => vec![secret],
        Secrets::Several(secrets) => secrets,
    })
}

/// Each may do all that those before it may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Metrics,
    Read,
    Write,
    Admin,
}

impl Role {
    pub fn name(self) -> &'static str {
        ["metrics", "read", "write", "admin"][self as usize]
    }
}

pub struct Access {
    pub settings: Settings,
    /// Digests, so that a comparison takes the same time whatever a key's length.
    keys: Vec<([u8; 32], Role)>,
    pub(super) secrets: Vec<DecodingKey>,
    pub(super) provider: Option<Arc<Provider>>,
    limiter: DefaultKeyedRateLimiter<Id>,
    charges: AtomicU32,
}

#[derive(Debug, Clone)]
pub enum Caller {
    Key(Role),
    User(Token),
}

impl Settings {
    fn check_lengths(&self) -> Result<(), Invalid> {
        for (name, secrets, least) in [
            ("admin_key", &self.admin_key, KEY_BYTES),
            ("write_key", &self.write_key, KEY_BYTES),
            ("read_key", &self.read_key, KEY_BYTES),
            ("metrics_key", &self.metrics_key, KEY_BYTES),
            ("token_secret", &self.token_secret, SECRET_BYTES),
        ] {
            if secrets.iter().any(|secret| secret.expose_secret().len() < least) {
                let message = format!(
                    "each value of access.{name} needs at least {least} bytes, and a comma starts a new value. \
                     Make one with `openssl rand -hex 24`"
                );
                return Err(Invalid::new("short_secret", message));
            }
        }
        Ok(())
    }
}

impl Access {
    pub fn new(settings: &Settings) -> Result<Self, Invalid> {
        settings.check_lengths()?;
        let roles = [
            (&settings.admin_key, Role::Admin),
            (&settings.write_key, Role::Write),
            (&settings.read_key, Role::Read),
            (&settings.metrics_key, Role::Metrics),
        ];
        let keys = roles.into_iter().flat_map(|(keys, role)| keys.iter().map(move |key| (key.expose_secret(), role)));
        Ok(Self {
            keys: keys.map(|(key, role)| (Self::digest(key), role)).collect(),
            secrets: settings
                .token_secret
                .iter()
                .filter_map(|secret| DecodingKey::from_secret(secret.expose_secret().as_bytes()).ok())
                .collect(),
            provider: Provider::new(settings)?.map(Arc::new),
            limiter: RateLimiter::keyed(Quota::per_minute(settings.token_rows_per_minute)),
            charges: AtomicU32::new(0),
            settings: settings.clone(),
        })
    }

    /// With no key or secret set, everyone on loopback may do everything.
    pub fn is_open(&self) -> bool {
        self.keys.is_empty() && self.secrets.is_empty() && self.provider.is_none()
    }

    pub fn digest(key: &str) -> [u8; 32] {
        Sha256::digest(key).into()
    }

    pub fn role_of(&self, key: &str) -> Option<Role> {
        let digest = Self::digest(key);
        self.best_role(|known| known.ct_eq(&digest).into())
    }

    /// Of the keys whose digests are `proven`.
    pub fn best_role(&self, proven: impl Fn(&[u8; 32]) -> bool) -> Option<Role> {
        self.keys.iter().filter(|(digest, _)| proven(digest)).map(|(_, role)| *role).max()
    }

    /// Counts rows that a user's token writes against its rate limit.
    pub fn charge(&self, user: &Id, rows: usize) -> Result<()> {
        if self.charges.fetch_add(1, Ordering::Relaxed).is_multiple_of(4096) {
            self.limiter.retain_recent();
        }
        let rows = NonZeroU32::new(rows.try_into().unwrap_or(u32::MAX)).unwrap_or(NonZeroU32::MIN);
        let limit = self.settings.token_rows_per_minute;
        let refuse = |advice| {
            Error::new(
                "rate_limited",
                format!("a token may write access.token_rows_per_minute ({limit}) rows a minute: {advice}"),
            )
        };
        match self.limiter.check_key_n(user, rows) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(until)) => {
                Err(refuse("wait").retry_after(until.wait_time_from(self.limiter.clock().now()).as_secs() + 1))
            }
            Err(_) => Err(refuse("send smaller batches")),
        }
    }
}

impl App {
    async fn identify(&self, Parts { headers, extensions, .. }: &Parts) -> Result<Caller> {
        // Only this process can add one: for a dashboard session, or for the demo's own requests.
        if let Some(caller) = extensions.get::<Caller>() {
            return Ok(caller.clone());
        }
        let access = &self.access;
        if access.is_open() {
            return Ok(Caller::Key(Role::Admin));
        }
        let refuse = |why: &str| Error::new("unauthorized", why);
        let sent = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, credential) = sent
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| refuse("send Authorization: Bearer KEY"))?;
        if let Some(role) = access.role_of(credential.trim()) {
            return Ok(Caller::Key(role));
        }
        self.token(credential).await.map(Caller::User)
    }
}

impl Caller {
    pub fn role(&self) -> Option<Role> {
        if let Self::Key(role) = self { Some(*role) } else { None }
    }

    /// Refuses a token that is not this user's.
    pub fn act_as(&self, user: &Id) -> Result<()> {
        match self {
            Self::User(token) if token.user != *user => {
                Err(Error::new("forbidden", "a token may act only as its own user"))
            }
            _ => Ok(()),
        }
    }

    /// The user whose rows the caller reads under this id. A visitor's token may outlive their sign-in on a shared
    /// computer, so only a key follows a merge.
    pub fn reading(&self, state: &State, user: &Id) -> Result<Id> {
        self.act_as(user).map(|()| if matches!(self, Self::Key(_)) { state.owner(user) } else { user }.clone())
    }

    pub fn user(&self) -> Option<&Id> {
        if let Self::User(token) = self { Some(&token.user) } else { None }
    }

    pub fn may_see(&self, access: &Access, attribute: &str) -> bool {
        matches!(self, Self::Key(_)) || access.settings.public_attributes.iter().any(|public| public == attribute)
    }

    pub fn check_sees<'a>(&self, access: &Access, mut attributes: impl Iterator<Item = &'a str>) -> Result<()> {
        let private = attributes.find(|name| !self.may_see(access, name));
        private.map_or(Ok(()), |name| {
            Err(Error::new("forbidden", format!("attribute {} is not among access.public_attributes", quoted(name))))
        })
    }
}

/// Declares an extractor that lets in keys of a role or above, and perhaps user tokens.
macro_rules! permission {
    ($(#[$doc:meta])* $name:ident, $role:ident, tokens: $tokens:literal) => {
        $(#[$doc])*
        pub struct $name(pub Caller);

        impl FromRequestParts<App> for $name {
            type Rejection = Error;

            async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
                permit(app.identify(parts).await?, Role::$role, $tokens).map(Self)
            }
        }
    };
}

fn permit(caller: Caller, least: Role, tokens: bool) -> Result<Caller> {
    match caller {
        Caller::Key(role) if role >= least => Ok(caller),
        Caller::User(_) if tokens => Ok(caller),
        _ => Err(Error::new("forbidden", format!("this needs at least the {} key", least.name()))),
    }
}

permission!(MetricsKey, Metrics, tokens: false);
permission!(ReadKey, Read, tokens: false);
permission!(WriteKey, Write, tokens: false);
permission!(AdminKey, Admin, tokens: false);
permission!(
    /// The handler must check whose data a token asks for, with [`Caller::act_as`].
    Reader, Read, tokens: true
);
permission!(
    /// A token's edits are checked as they are stored.
    Writer, Write, tokens: true
);
