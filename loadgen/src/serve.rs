//! `ackbench serve`: the engine on its own.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::{fs, io, thread};

use ackbench_engine::admin::Config;
use ackbench_engine::{Engine, Options, StartError};
use anyhow::{Context, ensure};
use tokio::signal::unix::{SignalKind, signal};

use crate::exit::BadInput;
use crate::terminal;

const KAFKA_PORT: u16 = 9092;
const HTTP_PORT: u16 = 8222;
/// A core may still be making a file while its directory is removed.
const REMOVE_ATTEMPTS: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "With neither --kafka nor --http, it listens on 127.0.0.1:9092 and 127.0.0.1:8222.")]
pub struct Args {
    /// Where the topics are kept; made if it is missing
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// The CPUs to run on, such as 0,1 [default: all that this process may use]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    cores: Vec<usize>,
    /// Listen for Kafka clients here
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    kafka: Option<SocketAddr>,
    /// Serve /metrics and /healthz here
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    http: Option<SocketAddr>,
    /// A TOML file of engine settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Listen beyond loopback, although anyone who can connect may read, write and delete topics
    #[arg(long)]
    allow_unauthenticated: bool,
    /// For `ackbench run`: make DIR, serve until standard input closes, then remove DIR
    #[arg(long, hide = true)]
    ephemeral: bool,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let addresses =
        text.to_socket_addrs().map_err(|error| format!("{error}; write it like 127.0.0.1:9092"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "that name has no address".into())
}

impl Args {
    fn options(&self) -> Result<Options, BadInput> {
        let loopback = |port| Some(SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        let (kafka, http) = match (self.kafka, self.http) {
            (None, None) => (loopback(KAFKA_PORT), loopback(HTTP_PORT)),
            named => named,
        };
        let exposed =
            kafka.into_iter().chain(http).find(|address| !address.ip().to_canonical().is_loopback());
        if let Some(address) = exposed.filter(|_| !self.allow_unauthenticated) {
            return Err(BadInput(format!(
                "{address} is not a loopback address, and the engine has no authentication. \
                 Add --allow-unauthenticated if everyone who can reach it is trusted"
            )));
        }
        let config =
            self.config.as_deref().map(Config::load).transpose().map_err(|e| BadInput(e.to_string()))?;
        let (data_dir, cpus) = (self.data_dir.clone(), self.cores.clone());
        Ok(Options { data_dir, cpus, kafka, http, config: config.unwrap_or_default() })
    }
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let options = args.options()?;
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false).init();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        if args.ephemeral { serve_ephemeral(options).await } else { serve(options).await }
    })
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping");
    };
    start(options)?.run(stop).await.context("the engine failed")
}

/// The data is thrown away, so nothing is synced at the end.
async fn serve_ephemeral(options: Options) -> anyhow::Result<()> {
    let dir = options.data_dir.clone();
    let mut terminate = signal(SignalKind::terminate())?;
    // The parent decides what these mean.
    let _ignored = (signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?);
    ensure!(fs::symlink_metadata(&dir).is_err(), BadInput(format!("{} already exists", dir.display())));
    let (closing, closed) = tokio::sync::oneshot::channel();
    thread::spawn(move || closing.send(io::copy(&mut io::stdin(), &mut io::sink())));

    let serve = async {
        let engine = start(options)?;
        tokio::select! {
            failed = engine.run(std::future::pending()) => failed.context("the engine failed"),
            _ = terminate.recv() => Ok(()),
            _ = closed => Ok(()),
        }
    };
    let served = serve.await;
    served.and(remove(&dir))
}

fn start(options: Options) -> anyhow::Result<Engine> {
    let engine = Engine::start(options).map_err(|error| match error {
        StartError::Cpus { .. } => BadInput(error.to_string()).into(),
        error => anyhow::Error::from(error),
    })?;
    let listeners =
        engine.addresses().into_iter().map(|(protocol, address)| format!("{protocol} {address}\n"));
    terminal::print(listeners.collect::<String>() + "ready")?;
    Ok(engine)
}

fn remove(dir: &Path) -> anyhow::Result<()> {
    let attempt = || ackbench_engine::io::if_present(fs::remove_dir_all(dir)).map(drop);
    let removed = (1..REMOVE_ATTEMPTS).fold(attempt(), |last, _| last.or_else(|_| attempt()));
    removed.with_context(|| format!("cannot remove {}", dir.display()))
}
