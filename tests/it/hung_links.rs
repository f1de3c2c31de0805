//! A connection that goes silent, at each message of the store's work in turn.
#![cfg(unix)]

use std::{
    env::temp_dir,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use futures_util::{StreamExt, stream};
use tastemaker::store::{ImportOptions, Result, Store};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy, sink},
    net::{TcpListener, TcpStream},
};

use crate::{
    app::eventually,
    cluster::{Cluster, database_at},
    commands::rate,
};

/// Stands between a store and Postgres. One connection ends for Postgres but stays open for the store, as in a failover.
#[derive(Default)]
struct Link {
    /// The store's messages so far, on all of its connections.
    messages: AtomicUsize,
    /// The number of the message that is lost, from one.
    hangs_at: AtomicUsize,
    is_given_up: AtomicBool,
}

impl Link {
    async fn carry(self: Arc<Self>, mut near: TcpStream, port: u16) -> std::io::Result<()> {
        let (mut questions, mut to_store) = near.split();
        let (mut answers, mut to_postgres) = TcpStream::connect(("127.0.0.1", port)).await?.into_split();
        let asking = async {
            let mut message = Vec::with_capacity(1 << 16);
            while questions.read_buf(&mut message).await? > 0 {
                if self.messages.fetch_add(1, SeqCst) + 1 == self.hangs_at.load(SeqCst) {
                    return Ok(true);
                }
                to_postgres.write_all(&message).await?;
                message.clear();
            }
            Ok(false)
        };
        let is_hung = tokio::select! {
            is_hung = asking => is_hung,
            ended = copy(&mut answers, &mut to_store) => ended.map(|_| false),
        }?;
        if is_hung {
            drop((answers, to_postgres));
            _ = copy(&mut questions, &mut sink()).await;
            self.is_given_up.store(true, SeqCst);
        }
        Ok(())
    }

    /// The timeout is so short that a busy machine may miss it, so the tests try everything until it works.
    async fn open(cluster: &Cluster) -> (Arc<Self>, Store) {
        let (link, listener) = (Arc::new(Self::default()), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let database = database_at(listener.local_addr().unwrap().port());
        let (carrier, port) = (link.clone(), cluster.port);
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                near.set_nodelay(true).unwrap();
                tokio::spawn(carrier.clone().carry(near, port));
            }
        });
        let settings =
            database.settings(&["database.timeout=400ms", "database.connections=2", "limits.request_time=1h"]);
        let open = async || Store::open(&settings.database, &settings.limits).await.ok();
        (link, eventually("the store opens", open).await)
    }
}

async fn import(store: &Store, user: &str) -> Result<()> {
    let mut import = store.import().await?;
    import.add(&[rate(user, "imported", 4.0, None)]).await?;
    import.commit(&ImportOptions::default()).await.map(drop)
}

/// Both kinds of transaction, and a query outside any.
async fn work(store: &Store, user: &str) -> Result<()> {
    store.write(&[&rate(user, "written", 4.0, None)]).await?;
    import(store, user).await?;
    store.last_mark().await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres's programs"]
async fn a_connection_is_given_up_wherever_it_hangs_but_not_while_postgres_is_at_work() {
    let cluster = Cluster::new(&temp_dir());
    cluster.configure("fsync = off");
    cluster.start();
    let database = cluster.database();
    database.open().await.close().await;

    let (link, store) = Link::open(&cluster).await;
    let counted = async || {
        link.messages.store(0, SeqCst);
        work(&store, "0").await.ok()
    };
    eventually("the work is done", counted).await;
    let messages = link.messages.load(SeqCst);
    let hang_at = async |message: usize| {
        let (link, store) = Link::open(&cluster).await;
        link.hangs_at.store(link.messages.load(SeqCst) + message, SeqCst);
        let user = message.to_string();
        eventually("the work is done", async || work(&store, &user).await.ok()).await;
        let given_up = async || store.last_mark().await.ok().filter(|_| link.is_given_up.load(SeqCst));
        eventually(&format!("the connection that hung at message {message} is closed"), given_up).await;
        store.close().await;
    };
    stream::iter(1..=messages).for_each_concurrent(10, hang_at).await;
    assert_eq!(database.rated_pairs().await.len(), 2 * (messages + 1));

    database.execute("ALTER TABLE tastemaker_ratings ADD CHECK (pg_sleep(1) IS NOT NULL) NOT VALID").await;
    eventually("a slow import is stored", async || import(&store, "slow").await.ok()).await;
}
