//! The HTTP API: routes, access, wire types, errors, the OpenAPI document and the dashboard.

pub mod access;
mod dashboard;
mod error;
mod extract;
mod middleware;
mod openapi;
mod provider;
mod routes;
pub mod server;
mod stream;
mod tokens;
mod viewer;

use std::{
    ops::Deref,
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::{
    Router,
    http::{HeaderValue, Method, header},
};
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;
use tower_http::{
    compression::{CompressionLayer, CompressionLevel, predicate::SizeAbove},
    cors::{AllowOrigin, CorsLayer},
    decompression::RequestDecompressionLayer,
    set_header::SetResponseHeaderLayer,
};

pub use access::Access;
use error::{Error, Result};

use crate::{
    domain::Limits,
    service::{Live, Service},
};

/// Work of more steps than this leaves the tokio workers to the others.
const LIGHT_WORK: usize = 50_000;
/// How many bodies of the largest size may be in memory at once.
const LARGE_BODIES: usize = 8;

/// What every handler shares.
#[derive(Clone)]
pub struct App(Arc<Shared>);

pub struct Shared {
    service: Arc<Service>,
    access: Access,
    server: server::Settings,
    room_for_bodies: Arc<Semaphore>,
    room_for_work: Semaphore,
    room_for_costly: Semaphore,
    draining: CancellationToken,
    /// Only the demo has one. It shifts its viewers' tastes.
    shift: OnceLock<Notify>,
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl App {
    pub fn new(service: Arc<Service>, access: Access, server: &server::Settings) -> Self {
        let room_for_bodies = Arc::new(Semaphore::new(
            service.settings.limits.body_bytes.saturating_mul(LARGE_BODIES).min(Semaphore::MAX_PERMITS),
        ));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self(Arc::new(Shared {
            service,
            access,
            server: server.clone(),
            room_for_bodies,
            room_for_work: Semaphore::new(cores),
            room_for_costly: Semaphore::new(cores.div_ceil(2)),
            draining: CancellationToken::new(),
            shift: OnceLock::new(),
        }))
    }

    pub fn router(&self) -> Router {
        let (router, spec) = routes::all().split_for_parts();
        let router = router
            .merge(viewer::router(openapi::completed(spec)))
            .merge(dashboard::router(self))
            .fallback(async || Error::new("not_found", "there is no such route; /docs lists them"))
            .method_not_allowed_fallback(async || {
                Error::new("method_not_allowed", "this route does not take that method")
            })
            // Outermost first. As one layer they are boxed once, and not once each.
            .layer((
                SetResponseHeaderLayer::overriding(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
                axum::middleware::from_fn_with_state(self.clone(), middleware::around),
                RequestDecompressionLayer::new().pass_through_unaccepted(true),
                CompressionLayer::new().quality(CompressionLevel::Fastest).compress_when(SizeAbove::new(4096)),
            ))
            .with_state(self.clone());
        if self.access.settings.origins.is_empty() { router } else { router.layer(self.cors()) }
    }

    fn cors(&self) -> CorsLayer {
        let app = self.clone();
        let listed = move |origin: &HeaderValue, _: &_| {
            app.access
                .settings
                .origins
                .iter()
                .any(|listed| listed == origin || (listed == "*" && !app.access.is_open()))
        };
        CorsLayer::new()
            .allow_origin(AllowOrigin::predicate(listed))
            .allow_methods([Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE])
            .allow_headers([
                header::AUTHORIZATION,
                header::CONTENT_ENCODING,
                header::CONTENT_TYPE,
                middleware::REQUEST_ID,
            ])
            .expose_headers([header::LOCATION, header::RETRY_AFTER, middleware::REQUEST_ID])
            .max_age(Duration::from_secs(3600))
    }

    fn limits(&self) -> &Limits {
        &self.service.settings.limits
    }

    /// Does work of about `steps` steps. Heavy work takes turns, off the tokio workers.
    async fn compute<T>(&self, steps: usize, work: impl FnOnce() -> T) -> T {
        if steps <= LIGHT_WORK {
            return work();
        }
        let _turn = self.room_for_work.acquire().await;
        tokio::task::block_in_place(work)
    }

    /// Reads the engine for a list.
    async fn scan<T>(&self, is_costly: bool, read: impl FnOnce(&Live) -> T) -> T {
        if is_costly {
            return self.at_length(|| self.service.read_at_length(read)).await;
        }
        read(&self.service.read())
    }

    /// Costly requests share a small pool of their own, so that they cannot crowd out the others.
    async fn at_length<T>(&self, work: impl FnOnce() -> T) -> T {
        let _turn = self.room_for_costly.acquire().await;
        tokio::task::block_in_place(work)
    }
}
