//! `tastemaker serve`: answers over HTTP, and retrains by itself.

use std::{net::SocketAddr, sync::Arc};

use anyhow::Context;
use futures_util::future::BoxFuture;
use tokio::net::TcpListener;

use super::{Settings, open_store, stop_signal};
use crate::{
    http::{Access, App, server},
    service::Service,
    store::Store,
};

#[derive(clap::Args)]
pub struct Serve {
    /// Any address but loopback needs a key [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
}

/// A service that is loaded and listening.
pub struct Server {
    pub address: SocketAddr,
    pub service: Arc<Service>,
    listener: TcpListener,
    pub(super) app: App,
}

impl Serve {
    pub async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let server = Server::start(open_store(settings).await?, &self.applied_to(settings)).await?;
        server.run(stop_signal()?).await;
        Ok(())
    }

    pub(super) fn applied_to(&self, settings: &Settings) -> Settings {
        let mut settings = settings.clone();
        settings.server.listen = self.listen.unwrap_or(settings.server.listen);
        settings
    }
}

impl Server {
    pub fn start(store: Store, settings: &Settings) -> BoxFuture<'_, anyhow::Result<Self>> {
        Box::pin(async move {
            let (access, address) = (Access::new(&settings.access)?, settings.server.listen);
            // A wrong address fails before the store is loaded, and until then a probe is refused, not kept waiting.
            let socket = server::bind(address, &access).with_context(|| format!("cannot listen on {address}"))?;
            store.set_scale(settings.ratings.scale).await?;
            let service = Service::start(store, settings.service()).await.context("cannot load the store")?;
            let listener = socket.listen(4096).with_context(|| format!("cannot listen on {address}"))?;
            let connections =
                server::affordable_connections(settings.server.connections, settings.database.connections as usize);
            let app = App::new(service.clone(), access, &server::Settings { connections, ..settings.server.clone() });
            let address = listener.local_addr()?;
            Ok(Self { address, service, listener, app })
        })
    }

    /// Serves the API until `stop`.
    pub async fn run(self, stop: impl Future<Output = ()> + Send) {
        let version = self.service.read().version;
        tracing::info!(model_version = version, "listening on http://{}", self.address);
        server::serve(self.listener, self.app.clone(), self.app.router(), Box::pin(stop)).await;
        self.service.stop().await;
        tracing::info!("stopped");
    }
}
