//! When to hang up: on a client that dawdles over a request's head or stops reading its answer, and after a refused body.
//!
//! hyper has one timer for an idle connection and a half-sent head alike, and none for writing.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::{HeaderValue, header},
    response::Response,
};
use futures_util::{StreamExt, stream};
use hyper::body::Incoming;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, Sleep, sleep_until},
};

/// How far a connection's requests have got.
#[derive(Default)]
pub struct Turns {
    /// Counts their starts and their ends, so it is even between them.
    count: AtomicU64,
    has_unread_body: AtomicBool,
}

impl Turns {
    /// An answer that leaves some of the body unread ends the connection. It says so, or the client would send more on it.
    pub async fn take<E, F: Future<Output = Result<Response, E>>>(
        self: Arc<Self>,
        request: Request<Incoming>,
        answer: impl FnOnce(Request) -> F,
    ) -> Result<Response, E> {
        self.count.fetch_add(1, Relaxed);
        let mut response = answer(request.map(|body| self.watch(Body::new(body)))).await?;
        self.count.fetch_add(1, Relaxed);
        if self.has_unread_body.load(Relaxed) {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
    }

    fn watch(self: &Arc<Self>, body: Body) -> Body {
        if body.is_end_stream() {
            return body;
        }
        self.has_unread_body.store(true, Relaxed);
        let turns = self.clone();
        Body::from_stream(body.into_data_stream().chain(stream::poll_fn(move |_| {
            turns.has_unread_body.store(false, Relaxed);
            Poll::Ready(None)
        })))
    }
}

pub struct StallGuard {
    stream: TcpStream,
    patience: Duration,
    turns: Arc<Turns>,
    /// The turn in which a head began to arrive, and when it is due.
    head: Option<(u64, Deadline)>,
    write: Option<Deadline>,
    linger: Option<Deadline>,
}

/// It sets a timer only if it has to wait, which few requests do.
struct Deadline(Instant, Option<Pin<Box<Sleep>>>);

impl Deadline {
    fn after(patience: Duration) -> Self {
        Self(Instant::now() + patience, None)
    }

    fn wait<T>(&mut self, context: &mut Context) -> Poll<io::Result<T>> {
        let timer = self.1.get_or_insert_with(|| Box::pin(sleep_until(self.0)));
        timer.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl StallGuard {
    pub fn new(stream: TcpStream, patience: Duration, turns: Arc<Turns>) -> Self {
        Self { stream, patience, turns, head: None, write: None, linger: None }
    }
}

impl AsyncRead for StallGuard {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let this = &mut *self;
        let (read, turn) = (Pin::new(&mut this.stream).poll_read(context, buffer), this.turns.count.load(Relaxed));
        this.head.take_if(|head| head.0 != turn);
        match (&read, &mut this.head) {
            (Poll::Pending, Some((_, due))) => return due.wait(context),
            (Poll::Ready(_), None) if turn.is_multiple_of(2) => {
                this.head = Some((turn, Deadline::after(this.patience)))
            }
            _ => {}
        }
        read
    }
}

impl AsyncWrite for StallGuard {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let this = &mut *self;
        let written = Pin::new(&mut this.stream).poll_write_vectored(context, parts);
        if written.is_pending() {
            return this.write.get_or_insert_with(|| Deadline::after(this.patience)).wait(context);
        }
        this.write = None;
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    /// Closing on unread bytes resets the connection, and a client that is still sending would never see its answer. So
    /// they are thrown away until it closes too.
    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let this = &mut *self;
        if this.linger.is_none() {
            ready!(Pin::new(&mut this.stream).poll_shutdown(context))?;
        }
        let (due, mut bytes) = (this.linger.get_or_insert_with(|| Deadline::after(this.patience)), [0; 8192]);
        while this.turns.has_unread_body.load(Relaxed) && due.wait::<()>(context).is_pending() {
            let mut unread = ReadBuf::new(&mut bytes);
            ready!(Pin::new(&mut this.stream).poll_read(context, &mut unread))?;
            if unread.filled().is_empty() {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}
