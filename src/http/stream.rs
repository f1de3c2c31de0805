//! Hangs up on a client that dawdles over a request's head, or stops reading its answer.
//!
//! hyper has one timer for an idle connection and a half-sent head alike, and none for writing.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, Sleep, sleep_until},
};

/// Counts the starts and the ends of a connection's requests, so it is even between them.
#[derive(Clone, Default)]
pub struct Turns(Arc<AtomicU64>);

impl Turns {
    pub async fn take<T>(self, answer: impl Future<Output = T>) -> T {
        self.0.fetch_add(1, Relaxed);
        let answer = answer.await;
        self.0.fetch_add(1, Relaxed);
        answer
    }
}

pub struct StallGuard {
    stream: TcpStream,
    patience: Duration,
    turns: Turns,
    /// The turn in which a head began to arrive, and when it is due.
    head: Option<(u64, Deadline)>,
    write: Option<Deadline>,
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
    pub fn new(stream: TcpStream, patience: Duration, turns: Turns) -> Self {
        Self { stream, patience, turns, head: None, write: None }
    }
}

impl AsyncRead for StallGuard {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let this = &mut *self;
        let (read, turn) = (Pin::new(&mut this.stream).poll_read(context, buffer), this.turns.0.load(Relaxed));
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

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
