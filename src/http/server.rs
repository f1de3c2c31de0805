//! Listens, bounds what a connection can hold, and drains on shutdown.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{Router, serve::Listener};
use futures_util::future::BoxFuture;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use jiff::SignedDuration;
use serde::Deserialize;
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Semaphore,
};

use super::{
    Access, App,
    stream::{StallGuard, Turns},
};

/// The most that a request's line and headers may take.
const HEAD_BYTES: usize = 128 * 1024;

/// For the writer's and the recorder's connections, the runtimes, logs and temporary files.
const SPARE_FILES: usize = 64;

/// `config/default.toml` explains each setting.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub listen: SocketAddr,
    pub role: Role,
    pub connections: usize,
    pub stall_time: SignedDuration,
    pub idle_time: SignedDuration,
    pub drain_time: SignedDuration,
}

/// What a replica is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Both,
    Serve,
    Train,
}

/// Raises the limit on open files as far as the system allows, and says how many are left for `wanted` connections once
/// the database's have theirs.
pub fn affordable_connections(wanted: usize, database_connections: usize) -> usize {
    // A SQLite connection takes up to three.
    let reserved = SPARE_FILES + 3 * database_connections;
    let affordable = crate::open_files::raise_limit(wanted.saturating_add(reserved))
        .saturating_sub(reserved)
        .clamp(1, wanted.max(1));
    if affordable < wanted {
        tracing::warn!(
            "the limit on open files allows {affordable} connections, and not server.connections ({wanted})"
        );
    }
    affordable
}

pub fn bind(address: SocketAddr, access: &Access) -> io::Result<TcpSocket> {
    if access.is_open() && !address.ip().is_loopback() {
        return Err(io::Error::other(
            "with no key set the service answers on loopback only; set TASTEMAKER_ADMIN_KEY or another key",
        ));
    }
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address).map(|()| socket)
}

/// After `stop`, it fails `/readyz` but goes on for `server.drain_time`, then finishes the requests under way.
pub(crate) async fn serve(mut listener: TcpListener, app: App, router: Router, stop: BoxFuture<'_, ()>) {
    let (connections, room) = (GracefulShutdown::new(), Arc::new(Semaphore::new(app.server.connections)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(app.server.idle_time.unsigned_abs()).max_buf_size(HEAD_BYTES);
    let accepting = async {
        while let Ok(place) = room.clone().acquire_owned().await {
            let (stream, _) = Listener::accept(&mut listener).await;
            _ = stream.set_nodelay(true);
            let (turns, router) = (Arc::<Turns>::default(), TowerToHyperService::new(router.clone()));
            let stream = StallGuard::new(stream, app.server.stall_time.unsigned_abs(), turns.clone());
            let answer = service_fn(move |request| {
                let router = router.clone();
                turns.clone().take(request, move |request| router.call(request))
            });
            let connection = connections.watch(http.serve_connection(TokioIo::new(stream), answer));
            tokio::spawn(async move { drop((connection.await, place)) });
        }
    };
    let draining = async {
        stop.await;
        app.draining.cancel();
        tokio::time::sleep(app.server.drain_time.unsigned_abs()).await;
    };
    tokio::select! {
        () = accepting => {}
        () = draining => {}
    }
    drop(listener);
    let patience = app.limits().request_time.unsigned_abs().min(Duration::from_secs(10));
    _ = tokio::time::timeout(patience, connections.shutdown()).await;
}
