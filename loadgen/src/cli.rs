//! The command line.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::{commands, exit, run, serve};

/// Measures what each message delivery guarantee costs on this host.
#[derive(Parser)]
#[command(name = "ackbench", version, after_help = "Start with: ackbench run ack-policies")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure a profile and write its report
    Run(Box<run::Args>),
    /// Run the broker on its own, for any Kafka client
    Serve(serve::Args),
    /// Draw the report of an earlier run again, from its result.json
    Report {
        /// A directory that `ackbench run` wrote
        dir: PathBuf,
    },
    /// List the built-in profiles, or print one to copy and edit
    Profiles {
        /// The profile to print
        profile: Option<PathBuf>,
    },
    /// List the modes and what their acks survive
    Modes {
        /// Also list the modes that this profile defines
        profile: Option<PathBuf>,
    },
    /// Check that this host can run ackbench, and what would distort its figures
    Doctor {
        /// Check this place for the engine's data, in place of the default
        #[arg(long, value_name = "DIR")]
        data_dir: Option<PathBuf>,
    },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    exit::status(match Cli::parse().command {
        Command::Run(args) => run::run(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Report { dir } => commands::report(&dir),
        Command::Profiles { profile } => commands::profiles(profile.as_deref()),
        Command::Modes { profile } => commands::modes(profile.as_deref()),
        Command::Doctor { data_dir } => commands::doctor(data_dir.as_deref()),
    })
}
