//! A server in a process of its own, which a test can signal and kill.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
};

use crate::{
    app::{Client, eventually},
    database::Database,
};

/// A process that is killed when dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub struct Process {
    pub running: Running,
    client: Client,
    log: Arc<Mutex<String>>,
}

impl std::ops::Deref for Process {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Database {
    /// `tastemaker serve` on a free port.
    pub fn serving(&self, overrides: &[&str]) -> Command {
        let mut command = self.command(&["serve", "--listen", "127.0.0.1:0"]);
        let settings = ["database.timeout=30s", "training.effort=fast"].iter().chain(overrides);
        command.args(settings.flat_map(|setting| ["--set", setting]));
        command
    }

    pub async fn process(&self, overrides: &[&str]) -> Process {
        Process::start(self.serving(overrides)).await
    }
}

impl Process {
    /// Returns once the command has logged where it listens.
    pub async fn start(mut command: Command) -> Self {
        let mut running = Running(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        let (lines, log) =
            (BufReader::new(running.0.stderr.take().unwrap()).lines(), Arc::new(Mutex::new(String::new())));
        let written = log.clone();
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                eprintln!("{line}");
                *written.lock().unwrap() += &(line + "\n");
            }
        });
        let listening = async || {
            assert!(running.0.try_wait().unwrap().is_none(), "the server should start");
            let log = log.lock().unwrap();
            log[log.find("http://")?..].split_whitespace().next().map(String::from)
        };
        Self { client: Client::new(eventually("the server listens", listening).await), running, log }
    }

    pub fn signal(&self, name: &str) {
        let line = format!("kill -{name} {}", self.running.0.id());
        assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub async fn until_logged(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), async || self.log().contains(text).then_some(())).await;
    }
}
