//! `ackbench profiles` and `ackbench modes`.

use std::path::Path;

use crate::mode::{ACKS, DURABILITIES, Mode, Storage};
use crate::profile::{BUILT_IN, Profile, Source};
use crate::{run, terminal};

pub fn profiles(wanted: Option<&Path>) -> anyhow::Result<()> {
    if let Some(wanted) = wanted {
        let source = Source::find(wanted)?;
        Profile::resolve(&source, &[])?;
        return terminal::print(source.text);
    }
    let mut rows = vec![["profile", "load time", "measures"].map(String::from)];
    for (name, _) in BUILT_IN {
        let profile = Profile::resolve(&Source::find(Path::new(name))?, &[])?;
        let time = format!("{} s", run::load_time(&profile).as_secs_f64().ceil());
        rows.push([profile.name, time, profile.description]);
    }
    terminal::print(format_args!(
        "{}\n\nRun one with `ackbench run NAME`. Print one, to copy and edit, with `ackbench profiles NAME`.",
        terminal::columns(&rows)
    ))
}

pub fn modes(profile: Option<&Path>) -> anyhow::Result<()> {
    let (modes, replicas) = match profile {
        Some(path) => {
            let profile = Profile::resolve(&Source::find(path)?, &[])?;
            (profile.known_modes, profile.workload.replicas)
        }
        None => (Mode::built_in(), 1),
    };
    let mut rows = vec![["mode", "acks", "durability", "replicas", "survives", "how"].map(String::from)];
    for mode in &modes {
        let replicas = mode.replicas.unwrap_or(replicas);
        rows.push([
            mode.name.clone(),
            ACKS.name(mode.guarantee.acks).to_owned(),
            DURABILITIES.name(mode.guarantee.durability).to_owned(),
            replicas.to_string(),
            mode.survives(replicas, Storage::Disk).to_owned(),
            mode.description.clone(),
        ]);
    }
    terminal::print(format_args!(
        "{}\n\nChoose with `--mode A,B`. A profile defines more in [mode.NAME] tables.",
        terminal::columns(&rows)
    ))
}
