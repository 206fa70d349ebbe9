//! The flags of `ackbench run`.

use std::path::PathBuf;

use crate::exit::BadInput;
use crate::profile::{KEYS, Setting};
use crate::suggest;
use crate::trial::Target;

const KAFKA_PORT: u16 = 9092;

#[derive(clap::Args, Debug)]
#[command(after_help = keys_help())]
pub struct Args {
    /// A built-in name (see `ackbench profiles`) or a TOML file
    pub profile: PathBuf,
    /// The modes to run, in place of the profile's (see `ackbench modes`)
    #[arg(long, alias = "modes", value_name = "A,B")]
    mode: Vec<String>,
    /// Measure this broker, not the embedded engine
    #[arg(long, value_name = "kafka://HOST:PORT")]
    target: Option<String>,
    /// Messages a second, such as 50k; `max` for top throughput; `auto` for a rate that every mode can hold
    #[arg(long, value_name = "N|max|auto", allow_negative_numbers = true)]
    rate: Option<String>,
    /// The measured time of one trial, such as 10s
    #[arg(long, value_name = "TIME")]
    duration: Option<String>,
    /// Load before the measured time of each trial, such as 1s
    #[arg(long, value_name = "TIME")]
    warmup: Option<String>,
    /// Trials of each mode at each rate; they take turns
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    trials: Option<String>,
    /// Override a key of the profile, such as size=100B; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// A new or empty directory for the results [default: results/PROFILE-TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Also exit with 1 when a trial is not valid or a mode is skipped
    #[arg(long)]
    pub strict: bool,
    /// Print the profile with every default and flag applied, and measure nothing
    #[arg(long)]
    pub dry_run: bool,
    /// A directory on the disk to measure; the engine's data goes into a new one inside it [default: /var/tmp]
    #[arg(long, value_name = "DIR", conflicts_with = "target")]
    pub data_dir: Option<PathBuf>,
    /// The CPUs of the embedded engine
    #[arg(long, value_name = "0,1", value_delimiter = ',', conflicts_with = "target")]
    pub engine_cores: Vec<usize>,
    /// The CPUs of the load generator
    #[arg(long, value_name = "2,3", value_delimiter = ',')]
    pub generator_cores: Vec<usize>,
}

fn keys_help() -> String {
    let names: Vec<&str> = KEYS.iter().map(|key| key.name).collect();
    format!(
        "Keys for --set:\n{}",
        names.chunks(9).map(|line| format!("  {}\n", line.join(" "))).collect::<String>()
    )
}

impl Args {
    /// What the flags change in the profile. A flag of its own wins over `--set`.
    pub fn overrides(&self) -> Result<Vec<Setting>, BadInput> {
        let modes = (!self.mode.is_empty()).then(|| self.mode.join(","));
        let flags = [
            ("mode", "modes", &modes),
            ("rate", "rate", &self.rate),
            ("duration", "duration", &self.duration),
            ("warmup", "warmup", &self.warmup),
            ("trials", "trials", &self.trials),
        ];
        let named = flags.into_iter().filter_map(|(flag, key, text)| {
            text.as_ref().map(|text| Setting::from_flag(format!("--{flag} {text}"), key, text))
        });
        self.set.iter().map(|assignment| Setting::from_assignment(assignment)).chain(named).collect()
    }

    /// The outside broker, if one was named.
    pub fn target(&self) -> Result<Option<Target>, BadInput> {
        let target = self.target.as_deref().map(target).transpose();
        target.map_err(|problem| BadInput(format!("--target: {problem}")))
    }
}

fn target(url: &str) -> Result<Target, String> {
    let Some((scheme, brokers)) = url.trim().split_once("://") else {
        return Err("the address names no protocol; write kafka://HOST:PORT".to_owned());
    };
    match scheme.to_lowercase().as_str() {
        // Refused whole, so that no message repeats a password.
        "kafka" if brokers.contains(['@', '?']) => {
            Err("credentials and options are not supported; write kafka://HOST:PORT".to_owned())
        }
        "kafka" => {
            let brokers = brokers.trim_end_matches('/').split(',');
            let brokers: Result<Vec<_>, _> =
                brokers.map(|broker| address(broker.trim().trim_start_matches("kafka://"))).collect();
            Ok(Target::Kafka(brokers?.join(",")))
        }
        "nats" | "amqp" | "amqps" => {
            Err(format!("this release cannot drive {scheme}://, only kafka://HOST:PORT"))
        }
        _ => Err(suggest::unknown("protocol", scheme, ["kafka"])),
    }
}

/// `HOST:PORT`, with Kafka's usual port if none is given.
fn address(text: &str) -> Result<String, String> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok().filter(|&port: &u16| port > 0)),
        None => (text, Some(KAFKA_PORT)),
    };
    let is_name = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    let is_ipv6 = format!("{host}:1").parse::<std::net::SocketAddrV6>().is_ok();
    match port {
        Some(port) if is_name || is_ipv6 => Ok(format!("{host}:{port}")),
        _ => Err(format!(
            "`{text}` is not HOST:PORT, with a port from 1 to 65535 and any IPv6 address in brackets"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn target_takes_several_brokers_and_the_usual_port() {
        let expected = Target::Kafka("a:1,b.example:9092,[::1]:2,[::1]:9092".to_owned());
        assert_eq!(target("kafka://a:1,b.example, kafka://[::1]:2,[::1]/"), Ok(expected));
    }

    #[test]
    fn bad_target_says_what_to_write() {
        for (url, advice) in [
            ("localhost:9092", "kafka://HOST:PORT"),
            ("nats://localhost", "cannot drive nats://"),
            ("kafak://localhost", "did you mean `kafka`?"),
            ("kafka://", "not HOST:PORT"),
            ("kafka://a:70000", "1 to 65535"),
            ("kafka://::1", "brackets"),
        ] {
            assert!(target(url).unwrap_err().contains(advice), "{url}");
        }
    }

    #[test]
    fn password_in_a_target_is_not_repeated() {
        assert!(!target("kafka://me:secret@localhost").unwrap_err().contains("secret"));
    }
}
