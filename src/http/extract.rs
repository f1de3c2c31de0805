//! Reads the parts of a request, and refuses what is wrong with them in the API's own error shape.

use std::time::Duration;

use axum::{
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::{HeaderMap, header, request::Parts},
};
use encoding_rs::{Encoding, UTF_8};
use futures_util::StreamExt;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, timeout_at},
};

use super::{App, Error, Result};
use crate::{
    domain::{Id, Limits, WireId, quoted},
    formats::Format,
};

const SMALL_BODY: usize = 64 * 1024;

/// The ids in the path.
pub struct Ids<const N: usize>(pub [Id; N]);

impl<const N: usize> FromRequestParts<App> for Ids<N> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Path(texts) = Path::<Vec<String>>::from_request_parts(parts, app)
            .await
            .map_err(|_| Error::new("invalid_id", "an id in the path is not UTF-8"))?;
        let ids = texts.iter().map(|text| Id::new(text, app.limits())).collect::<Result<Vec<_>, _>>()?;
        ids.try_into().map(Self).map_err(|_| Error::new("internal", "the route has another number of ids"))
    }
}

/// The query string. On the API, `T` must deny unknown fields.
pub struct Params<T>(pub T);

/// For a route that takes no parameters, so that it refuses them.
pub type NoParams = Params<Nothing>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

impl<T: DeserializeOwned> FromRequestParts<App> for Params<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        let query = serde_html_form::Deserializer::from_bytes(parts.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(query).map(Self).map_err(|error| malformed("invalid_parameter", error))
    }
}

/// The message may quote the request, so its length is bounded.
fn malformed(code: &'static str, error: impl ToString) -> Error {
    Error::new(code, error.to_string().chars().take(600).collect::<String>())
}

/// A body within `limits.body_bytes`.
pub struct Upload {
    pub bytes: Received,
    pub format: Format,
}

#[derive(Default)]
pub struct Received {
    bytes: Vec<u8>,
    /// Its share of the memory that all bodies may take.
    room: Option<OwnedSemaphorePermit>,
}

fn format_of(headers: &HeaderMap) -> Result<Format> {
    let sent = headers
        .get(header::CONTENT_TYPE)
        .map_or("application/json".into(), |value| String::from_utf8_lossy(value.as_bytes()));
    match sent.split(';').next().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
        "application/json" | "application/merge-patch+json" => Ok(Format::Json),
        "application/x-ndjson"
        | "application/ndjson"
        | "application/jsonl"
        | "application/x-jsonlines"
        | "application/jsonlines" => Ok(Format::JsonLines),
        "text/csv" | "application/csv" | "text/tab-separated-values" => Ok(Format::Csv),
        _ => Err(Error::new(
            "unsupported_media_type",
            format!("Content-Type {} is not application/json, application/x-ndjson or text/csv", quoted(&sent)),
        )),
    }
}

/// What the `charset` of the Content-Type names.
fn encoding_of(headers: &HeaderMap) -> Result<&'static Encoding> {
    let parameters = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .into_iter()
        .flat_map(|value| value.split(';'));
    let mut charsets = parameters
        .filter_map(|parameter| parameter.split_once('='))
        .filter(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
    let Some((_, label)) = charsets.next() else { return Ok(UTF_8) };
    let unknown = || Error::new("unsupported_media_type", format!("charset {} is unknown", quoted(label)));
    Encoding::for_label_no_replacement(label.trim().trim_matches('"').as_bytes()).ok_or_else(unknown)
}

impl FromRequest<App> for Upload {
    type Rejection = Error;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let format = format_of(request.headers())?;
        let encoding = encoding_of(request.headers())?;
        let mut bytes = Received::read(request, app, ("limits.body_bytes", app.limits().body_bytes)).await?;
        if encoding != UTF_8 {
            let (text, used, is_malformed) = encoding.decode(&bytes);
            (!is_malformed)
                .ok_or_else(|| Error::new("invalid_text", format!("the body is not valid {}", used.name())))?;
            bytes.bytes = text.into_owned().into_bytes();
        }
        Ok(Self { bytes, format })
    }
}

impl std::ops::Deref for Received {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Received {
    async fn read(request: Request, app: &App, (name, limit): (&str, usize)) -> Result<Self> {
        let too_large = || Error::new("body_too_large", format!("the body is larger than {name} ({limit})"));
        // Once a body is being inflated, this header is gone, and the limit counts the inflated bytes.
        if request.headers().get(header::CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
            return Err(Error::new("unsupported_media_type", "the only Content-Encoding that is read is gzip"));
        }
        let announced = request
            .headers()
            .get(header::CONTENT_LENGTH)
            .and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
        if announced.is_some_and(|length| length > limit) {
            return Err(too_large());
        }
        let (mut chunks, mut upload) = (request.into_body().into_data_stream(), Self::default());
        let (started, stall) = (Instant::now(), app.server.stall_time.unsigned_abs());
        // Each byte earns a millisecond, so that a drip cannot hold the connection.
        let due = |bytes: usize| Instant::now().min(started + Duration::from_millis(bytes as u64)) + stall;
        let slow =
            |_| Error::new("request_timeout", "the body stalled for server.stall_time, or came at under 1 kB a second");
        while let Some(chunk) = timeout_at(due(upload.bytes.len()), chunks.next()).await.map_err(slow)? {
            let chunk = chunk.map_err(|_| {
                Error::new("invalid_body", "the body was cut short, or is not the gzip that it was said to be")
            })?;
            if upload.bytes.len() + chunk.len() > limit {
                return Err(too_large());
            }
            // Small bodies always get in, so that large ones cannot crowd them out.
            if upload.bytes.len() + chunk.len() > SMALL_BODY {
                let busy = |_| Error::new("unavailable", "too many large bodies are being read at once");
                let room = app.room_for_bodies.clone().try_acquire_many_owned(chunk.len() as u32).map_err(busy)?;
                match &mut upload.room {
                    Some(held) => held.merge(room),
                    none => *none = Some(room),
                }
            }
            upload.bytes.extend_from_slice(&chunk);
        }
        Ok(upload)
    }
}

/// What a page's form sent.
pub struct Form<T>(pub T);

impl<T: DeserializeOwned> FromRequest<App> for Form<T> {
    type Rejection = Error;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let bytes = Received::read(request, app, ("a form may be", SMALL_BODY)).await?;
        serde_html_form::from_bytes(&bytes).map(Self).map_err(|error| malformed("invalid_body", error))
    }
}

/// A JSON body. On the API, `T` must deny unknown fields.
pub struct Body<T>(pub T);

/// A parsed value can take a hundred times the room of its text, so a body with too many is refused unparsed.
pub trait Bounded: DeserializeOwned {
    /// The most values that a valid body holds.
    fn most_values(limits: &Limits) -> usize;
}

/// About how many values JSON text holds, and never fewer.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut in_text, mut bytes) = (1, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_text = !in_text,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !in_text => count += 1,
            _ => {}
        }
    }
    count
}

impl Upload {
    fn starts_with(&self, opening: u8) -> bool {
        self.bytes.trim_ascii_start().first() == Some(&opening)
    }

    fn parsed<T: DeserializeOwned>(&self, most_values: usize) -> Result<T> {
        if self.format != Format::Json {
            return Err(Error::new("unsupported_media_type", "this route takes application/json"));
        }
        // The slack lets a body that is just over a limit be told which.
        let (values, most) = (count_values(&self.bytes), most_values.saturating_add(1000));
        if values > most {
            return Err(Error::new(
                "limit_exceeded",
                format!("the body has {values} values, and the limits allow this route {most}"),
            ));
        }
        let mut json = serde_json::Deserializer::from_slice(&self.bytes);
        let body = serde_path_to_error::deserialize(&mut json).map_err(|error| malformed("invalid_body", error))?;
        json.end().map(|()| body).map_err(|error| malformed("invalid_body", error))
    }

    fn object<T: Bounded>(&self, app: &App) -> Result<T> {
        // Serde would also fill a struct from an array.
        if self.format == Format::Json && !self.starts_with(b'{') {
            return Err(Error::new("invalid_body", "the body must be a JSON object"));
        }
        self.parsed(T::most_values(app.limits()))
    }
}

impl<T: Bounded> FromRequest<App> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        Upload::from_request(request, app).await?.object(app).map(Self)
    }
}

/// A [`Body`] that may be left out.
pub struct OptionalBody<T>(pub T);

impl<T: Bounded + Default> FromRequest<App> for OptionalBody<T> {
    type Rejection = Error;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let upload = Upload::from_request(request, app).await?;
        if matches!(upload.bytes.trim_ascii(), b"" | b"null") { Ok(T::default()) } else { upload.object(app) }.map(Self)
    }
}

/// A [`Body`], or an array of them.
pub struct Bodies<T>(pub Vec<T>);

impl<T: Bounded> FromRequest<App> for Bodies<T> {
    type Rejection = Error;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let upload = Upload::from_request(request, app).await?;
        if upload.starts_with(b'[') {
            upload.parsed(T::most_values(app.limits()))
        } else {
            upload.object(app).map(|one| vec![one])
        }
        .map(Self)
    }
}

pub fn id_from_json(value: &Value, limits: &Limits) -> Result<Id> {
    Ok(WireId::deserialize(value).map_err(|error| malformed("invalid_id", error))?.check(limits)?)
}
