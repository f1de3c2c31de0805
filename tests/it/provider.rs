//! Tokens from an identity provider, which the test itself serves.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use axum::{Json, Router, http::StatusCode, routing::get};
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use p256::{elliptic_curve::Generate, pkcs8::EncodePrivateKey};
use rsa::pkcs1::EncodeRsaPrivateKey;
use serde_json::{Value, json};
use tastemaker::{cli::Settings, domain::Time, http::Access};

use crate::{
    app::{App, eventually},
    commands::assert_says,
    database::Database,
};

struct Key {
    id: String,
    algorithm: Algorithm,
    secret: EncodingKey,
}

impl Key {
    fn new(id: &str, algorithm: Algorithm) -> Self {
        let secret = match algorithm {
            Algorithm::RS256 => EncodingKey::from_rsa_der(
                rsa::PrivateKey::new(&mut rand::rng(), 2048).unwrap().to_pkcs1_der().unwrap().as_bytes(),
            ),
            _ => EncodingKey::from_ec_der(
                p256::SecretKey::generate_from_rng(&mut rand::rng()).to_pkcs8_der().unwrap().as_bytes(),
            ),
        };
        Self { id: id.into(), algorithm, secret }
    }

    fn public(&self) -> Value {
        let mut key = Jwk::from_encoding_key(&self.secret, self.algorithm).unwrap();
        key.common.key_id = Some(self.id.clone());
        json!(key)
    }

    /// A sound token but for the `changes`, where null takes a claim out.
    fn sign(&self, changes: Value) -> String {
        let now = Time::now().0 / 1000;
        let mut claims = json!({"sub": "auth|9", "shop_id": 1, "iss": "https://id.example/", "aud": ["other", "shop"], "nbf": now + 5, "exp": now + 600});
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        jsonwebtoken::encode(
            &Header { kid: Some(self.id.clone()), ..Header::new(self.algorithm) },
            &claims,
            &self.secret,
        )
        .unwrap()
    }
}

#[derive(Default)]
struct Provider {
    /// Missing while it is down.
    keys: Mutex<Option<Vec<Value>>>,
    fetches: AtomicUsize,
}

impl Provider {
    fn publish(&self, keys: &[&Key]) {
        let unusable = [json!({"kty": "future", "kid": "odd"})];
        *self.keys.lock().unwrap() = Some(unusable.into_iter().chain(keys.iter().map(|key| key.public())).collect());
    }
}

async fn serve(database: &Database, refresh: &str) -> (App, Arc<Provider>) {
    let (provider, listener) =
        (Arc::new(Provider::default()), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (url, served) = (format!("access.jwks_url=http://{}/keys", listener.local_addr().unwrap()), provider.clone());
    let keys = async move || {
        served.fetches.fetch_add(1, Relaxed);
        served.keys.lock().unwrap().clone().map(|keys| Json(json!({"keys": keys}))).ok_or(StatusCode::BAD_GATEWAY)
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/keys", get(keys))).into_future());
    let refresh = format!("access.jwks_refresh={refresh}");
    (
        database
            .serve(&[
                &url,
                &refresh,
                "access.issuer=https://id.example/",
                "access.audience=shop",
                "access.user_claim=shop_id",
            ])
            .await,
        provider,
    )
}

async fn status(app: &App, token: &str) -> u16 {
    app.with_key(token).send("GET /recommend/1", Value::Null).await.0
}

#[tokio::test(flavor = "multi_thread")]
async fn a_providers_token_needs_its_signature_issuer_and_audience_and_unknown_keys_do_not_flood_it() {
    let database = Database::new().await;
    let ((app, provider), started) = (serve(&database, "5m").await, std::time::Instant::now());
    let keys = [Key::new("rsa", Algorithm::RS256), Key::new("curve", Algorithm::ES256)];
    provider.publish(&keys.each_ref());
    assert_eq!(app.send("GET /recommend/1", Value::Null).await.0, 401);
    for key in &keys {
        assert_eq!(
            [status(&app, &key.sign(json!({}))).await, status(&app, &key.sign(json!({"shop_id": 2}))).await],
            [200, 403]
        );
        for (changes, cause) in [
            (json!({"iss": "https://other.example/"}), "access.issuer"),
            (json!({"aud": "other"}), "access.audience"),
            (json!({"iss": null}), "no iss"),
            (json!({"aud": null}), "no aud"),
            (json!({"exp": Time::now().0 / 1000 - 2}), "expired"),
            (json!({"shop_id": null}), "no user id"),
        ] {
            let (refusal, message) = app.with_key(&key.sign(changes)).refusal("GET /recommend/1", Value::Null).await;
            assert_eq!(refusal, "401 unauthorized");
            assert_says(&message, &[cause]);
        }
    }
    let public_as_secret = EncodingKey::from_secret(keys[0].public().to_string().as_bytes()).unwrap();
    for forger in [
        Key::new("curve", Algorithm::ES256),
        Key::new("rsa", Algorithm::ES256),
        Key { id: "rsa".into(), algorithm: Algorithm::HS256, secret: public_as_secret },
    ] {
        assert_eq!(status(&app, &forger.sign(json!({}))).await, 401);
    }
    let tokens = Vec::from_iter((0..50).map(|id| Key::new(&id.to_string(), Algorithm::ES256).sign(json!({}))));
    assert_eq!(futures_util::future::join_all(tokens.iter().map(|token| status(&app, token))).await, [401; 50]);
    assert!(provider.fetches.load(Relaxed) as u64 <= 1 + started.elapsed().as_secs() / 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_rotate_without_a_restart_and_known_ones_work_while_the_provider_is_down() {
    let database = Database::new().await;
    let ((app, provider), [old, new]) =
        (serve(&database, "50ms").await, ["old", "new"].map(|id| Key::new(id, Algorithm::ES256)));
    let until = async |key: &Key, wanted| {
        eventually("the token's fate changes", async || {
            (status(&app, &key.sign(json!({}))).await == wanted).then_some(())
        })
        .await
    };
    until(&old, 503).await;
    provider.publish(&[&old]);
    until(&old, 200).await;

    provider.keys.lock().unwrap().take();
    let before = provider.fetches.load(Relaxed);
    let has_failed_often = async || {
        assert_eq!(status(&app, &old.sign(json!({}))).await, 200);
        (provider.fetches.load(Relaxed) > before + 3).then_some(())
    };
    eventually("several fetches have failed", has_failed_often).await;
    provider.publish(&[&new]);
    until(&old, 401).await;
    until(&new, 200).await;
}

#[test]
fn a_provider_needs_an_issuer_an_audience_and_tls() {
    let refusal = |settings: &[&str]| Access::new(&Settings::with(settings).unwrap().access).err().unwrap().message;
    assert_says(&refusal(&["access.jwks_url=https://id.example/keys", "access.issuer=id"]), &["together"]);
    assert_says(
        &refusal(&["access.jwks_url=http://id.example/keys", "access.issuer=id", "access.audience=shop"]),
        &["https://"],
    );
}
