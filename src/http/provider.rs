//! The public keys of an identity provider. They are fetched when needed, and kept while it is down.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::http::Uri;
use jsonwebtoken::{
    DecodingKey,
    jwk::{AlgorithmParameters, Jwk, PublicKeyUse},
};
use serde::Deserialize;
use tokio::sync::{Mutex, watch};
use ureq::{Agent, tls::TlsConfig};

use super::{Error, Result, access::Settings, middleware::is_loopback};
use crate::domain::Invalid;

/// The least time between two fetches, however many tokens name a key that is unknown.
const PAUSE: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(5);
const MOST_BYTES: u64 = 1 << 20;

pub struct Provider {
    url: Uri,
    agent: Agent,
    refresh: Duration,
    known: watch::Sender<Option<KeySet>>,
    /// When the last fetch ended. It is held during one.
    last_try: Arc<Mutex<Option<Instant>>>,
}

struct KeySet {
    /// Each with its id.
    keys: Vec<(Option<String>, DecodingKey)>,
    fetched: Instant,
}

impl Provider {
    /// `None` if the settings name no provider.
    pub fn new(settings: &Settings) -> Result<Option<Self>, Invalid> {
        let refuse = |why: &str| Invalid::new("invalid_provider", why);
        match [&settings.jwks_url, &settings.issuer, &settings.audience].map(String::is_empty) {
            [true, true, true] => return Ok(None),
            [false, false, false] => {}
            _ => return Err(refuse("access.jwks_url, access.issuer and access.audience must be set together")),
        }
        let is_safe = |url: &Uri| {
            url.scheme_str() == Some("https")
                || (url.scheme_str() == Some("http") && url.host().is_some_and(is_loopback))
        };
        let url = settings
            .jwks_url
            .parse()
            .ok()
            .filter(is_safe)
            .ok_or_else(|| refuse("access.jwks_url must start with https://"))?;
        #[expect(deprecated, reason = "the database driver uses it too, and a second library would lengthen the build")]
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
            .build();
        let mut config = Agent::config_builder().tls_config(tls).timeout_global(Some(PATIENCE));
        config = if url.host().is_some_and(is_loopback) {
            config.proxy(None).max_redirects(0)
        } else {
            config.https_only(true)
        };
        let (known, last_try) = (watch::Sender::new(None), Arc::default());
        Ok(Some(Self {
            url,
            agent: config.build().into(),
            refresh: settings.jwks_refresh.unsigned_abs(),
            known,
            last_try,
        }))
    }

    /// The keys with this id, or all of them for a token that names none. A known key never waits for the provider.
    pub async fn keys(self: &Arc<Self>, id: Option<&str>) -> Result<Vec<DecodingKey>> {
        let look = || {
            let known = self.known.borrow();
            let KeySet { keys, fetched } = known.as_ref()?;
            let named = keys.iter().filter(|(own, _)| id.is_none() || own.as_deref() == id);
            Some((Vec::from_iter(named.map(|(_, key)| key.clone())), fetched.elapsed() >= self.refresh))
        };
        match look() {
            Some((keys, is_stale)) if !keys.is_empty() => {
                if is_stale && let Ok(turn) = self.last_try.clone().try_lock_owned() {
                    self.fetch_unless_just_tried(turn);
                }
                Ok(keys)
            }
            _ => {
                if let Some(fetching) = self.fetch_unless_just_tried(self.last_try.clone().lock_owned().await) {
                    _ = fetching.await;
                }
                let unreachable = || Error::new("unavailable", "the keys of the identity provider cannot be fetched");
                look().map(|(keys, _)| keys).ok_or_else(unreachable)
            }
        }
    }

    /// The fetch goes on, and keeps the turn, even if its request is dropped.
    fn fetch_unless_just_tried(
        self: &Arc<Self>,
        mut turn: tokio::sync::OwnedMutexGuard<Option<Instant>>,
    ) -> Option<tokio::task::JoinHandle<()>> {
        let (provider, is_due) = (self.clone(), turn.is_none_or(|tried| tried.elapsed() >= PAUSE.min(self.refresh)));
        is_due.then(|| {
            tokio::task::spawn_blocking(move || {
                match provider.fetch() {
                    Ok(keys) => _ = provider.known.send_replace(Some(keys)),
                    Err(error) => tracing::warn!("cannot fetch the keys at access.jwks_url: {error}"),
                }
                *turn = Some(Instant::now());
            })
        })
    }

    /// A key that cannot be read, or is not for checking signatures, is passed over.
    fn fetch(&self) -> anyhow::Result<KeySet> {
        #[derive(Deserialize)]
        struct Published {
            keys: Vec<serde_json::Value>,
        }
        let bytes = self.agent.get(&self.url).call()?.body_mut().with_config().limit(MOST_BYTES).read_to_vec()?;
        let readable = serde_json::from_slice::<Published>(&bytes)?
            .keys
            .into_iter()
            .filter_map(|key| serde_json::from_value(key).ok());
        let signs = |key: &Jwk| {
            matches!(key.algorithm, AlgorithmParameters::RSA(_) | AlgorithmParameters::EllipticCurve(_))
                && key.common.public_key_use != Some(PublicKeyUse::Encryption)
        };
        let keys = readable
            .filter(signs)
            .filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?)));
        Ok(KeySet { keys: keys.collect(), fetched: Instant::now() })
    }
}
