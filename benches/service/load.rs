//! A load generator that is light enough to share its cores with the server.

use std::{
    cell::RefCell,
    fmt,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub struct Load<'a> {
    pub address: &'a str,
    pub clients: usize,
    /// Requests a second from all clients together. Without it, each sends as soon as it has its answer.
    pub pace: Option<f64>,
    /// A method and a path, and a body.
    pub request: &'a dyn Fn() -> (String, String),
}

pub struct Timing {
    pub rate: f64,
    pub p99: Duration,
}

impl Timing {
    pub fn of(mut latencies: Vec<Duration>, started: Instant) -> anyhow::Result<Self> {
        latencies.sort_unstable();
        let p99 = *latencies.get(latencies.len() * 99 / 100).context("no request was answered")?;
        Ok(Self { rate: latencies.len() as f64 / started.elapsed().as_secs_f64(), p99 })
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} a second, p99 {:.2} ms", self.rate, 1e3 * self.p99.as_secs_f64())
    }
}

impl Load<'_> {
    pub async fn lasting(&self, seconds: f64) -> anyhow::Result<Timing> {
        let wait = async {
            tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
            Ok(())
        };
        Ok(self.during(wait).await?.0)
    }

    /// Any answer but 200 is an error.
    pub async fn during<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<(Timing, T)> {
        let (started, latencies) = (Instant::now(), RefCell::new(Vec::new()));
        let clients = (0..self.clients).map(|client| self.client(client, &latencies));
        let clients: futures_util::stream::FuturesUnordered<_> = clients.collect();
        let outcome = tokio::select! {
            outcome = work => outcome?,
            (failure, _) = futures_util::StreamExt::into_future(clients) => match failure.context("there are no clients")?? {},
        };
        Ok((Timing::of(latencies.take(), started)?, outcome))
    }

    async fn client(
        &self,
        number: usize,
        latencies: &RefCell<Vec<Duration>>,
    ) -> anyhow::Result<std::convert::Infallible> {
        let (mut stream, mut answer) = (TcpStream::connect(self.address).await?, Vec::with_capacity(1 << 14));
        stream.set_nodelay(true)?;
        let (started, mut turn) = (tokio::time::Instant::now(), number);
        loop {
            if let Some(pace) = self.pace {
                tokio::time::sleep_until(started + Duration::from_secs_f64(turn as f64 / pace)).await;
                turn += self.clients;
            }
            let ((line, body), sent) = ((self.request)(), Instant::now());
            let request = format!("{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}", body.len());
            stream.write_all(request.as_bytes()).await?;
            answer.clear();
            while length(&answer).is_none_or(|length| answer.len() < length) {
                ensure!(stream.read_buf(&mut answer).await? > 0, "the server hung up");
            }
            latencies.borrow_mut().push(sent.elapsed());
            ensure!(answer.starts_with(b"HTTP/1.1 200"), "{line}: {}", String::from_utf8_lossy(&answer));
        }
    }
}

/// Of a whole answer, once its head has come.
fn length(answer: &[u8]) -> Option<usize> {
    let head = str::from_utf8(&answer[..answer.windows(4).position(|four| four == b"\r\n\r\n")?]).ok()?;
    let body: usize = head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?;
    Some(head.len() + 4 + body)
}
