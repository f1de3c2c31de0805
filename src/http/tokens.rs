//! Checks the token of a user: one that the site signed with the secret, or one from its identity provider.

use jsonwebtoken::{Algorithm, DecodingKey, Validation, errors::ErrorKind};
use serde::Deserialize;

use super::{App, Error, Result, extract::id_from_json};
use crate::domain::{AttributeMap, Id, Time, quoted};

/// As seconds this is the year 5138, so a later time must be in a finer unit.
const LAST_SECOND: f64 = 1e11;
/// A provider's clock may run this many seconds ahead of ours.
const PROVIDER_SKEW: u64 = 60;

/// It acts as one user.
#[derive(Debug, Clone)]
pub struct Token {
    pub user: Id,
    pub issued: Option<Time>,
}

#[derive(Deserialize)]
struct Claims {
    exp: f64,
    iat: Option<f64>,
    #[serde(flatten)]
    others: AttributeMap,
}

fn refuse(why: impl Into<String>) -> Error {
    Error::new("unauthorized", why)
}

/// The claims, by whichever of the keys signed them.
fn decode(text: &str, keys: &[DecodingKey], validation: &Validation) -> Result<Claims> {
    for key in keys {
        let why = match jsonwebtoken::decode(text, key, validation).map_err(|error| error.into_kind()) {
            Ok(token) => return Ok(token.claims),
            Err(ErrorKind::ExpiredSignature) => "has expired".into(),
            Err(ErrorKind::ImmatureSignature) => "is not valid yet".into(),
            Err(ErrorKind::InvalidIssuer) => "has an iss other than access.issuer".into(),
            Err(ErrorKind::InvalidAudience) if validation.aud.is_none() => {
                "has an aud, so it was meant for another service".into()
            }
            Err(ErrorKind::InvalidAudience) => "lacks access.audience in its aud".into(),
            Err(ErrorKind::MissingRequiredClaim(claim)) => format!("has no {claim}"),
            Err(_) => continue,
        };
        return Err(refuse(format!("the token {why}")));
    }
    Err(refuse(
        "the key is unknown, or the token has no exp, or is not signed with the token secret or a key of the provider",
    ))
}

impl App {
    pub(super) async fn token(&self, credential: &str) -> Result<Token> {
        let (access, text) = (&self.access, credential.trim());
        let (header, settings) = (jsonwebtoken::decode_header(text).unwrap_or_default(), &access.settings);
        let mut validation = Validation::new(Algorithm::HS256);
        (validation.leeway, validation.validate_nbf) = (0, true);
        // Each kind of key goes only with its own algorithms, so a public key can never pass for a secret.
        let (Claims { exp, iat, others }, user_claim) = match (&access.provider, header.alg) {
            (Some(provider), algorithm @ (Algorithm::RS256 | Algorithm::ES256)) => {
                validation.algorithms = vec![algorithm];
                validation.set_issuer(&[&settings.issuer]);
                validation.set_audience(&[&settings.audience]);
                validation.set_required_spec_claims(&["exp", "iss", "aud"]);
                // The second takes the leeway off the expiry again.
                (validation.leeway, validation.reject_tokens_expiring_in_less_than) = (PROVIDER_SKEW, PROVIDER_SKEW);
                (decode(text, &provider.keys(header.kid.as_deref()).await?, &validation)?, settings.user_claim.as_str())
            }
            _ => (decode(text, &access.secrets, &validation)?, "sub"),
        };
        let user = others.get(user_claim).and_then(|id| id_from_json(id, self.limits()).ok());
        let user = user.ok_or_else(|| refuse(format!("the token's claim {} is no user id", quoted(user_claim))))?;
        (exp < LAST_SECOND).ok_or_else(|| refuse("the token's exp must be in seconds, not milliseconds"))?;
        let issued = iat.map(|seconds| Time((seconds * 1e3) as i64));
        // One from the future would pass for newer than its user's deletion.
        if issued > Some(Time::now().plus(self.limits().clock_skew)) {
            return Err(refuse("the token's iat is in the future: it must be in seconds, not milliseconds"));
        }
        if self.service.read().engine.state.erased_at(&user).is_some_and(|erased| issued <= Some(erased)) {
            return Err(refuse("the token's user has been deleted, and it has no iat from after that"));
        }
        Ok(Token { user, issued })
    }
}
