use std::path::Path;

use super::*;
use crate::trial::{Acks, Durability, Guarantee};

fn resolve(text: &str, assignments: &[&str]) -> Result<Profile, String> {
    let source = Source { name: "mine".into(), file: "mine.toml".into(), text: text.into() };
    let overrides: Result<Vec<_>, _> = assignments.iter().map(|a| Setting::from_assignment(a)).collect();
    overrides.and_then(|overrides| Profile::resolve(&source, &overrides)).map_err(|error| error.0)
}

#[track_caller]
fn assert_refused(text: &str, assignments: &[&str], place: &str, advice: &str) {
    let error = resolve(text, assignments).expect_err(text);
    assert!(error.starts_with(&format!("{place}: ")) && error.contains(advice), "{error}");
}

fn mode_names(profile: &Profile) -> Vec<&str> {
    profile.modes.iter().map(|mode| mode.name.as_str()).collect()
}

const EVERY_KEY: &str = r#"
description = "All of it"
modes = ["safe", "acks-0"]
rate = ["50k", "max", "auto", 1500]
arrivals = "poisson"
duration = "1.5s"
warmup = 0
drain = "1m"
trials = 4
size = { 64KiB = 1, 100B = 9 }
compressibility = "25%"
compression = "zstd"
zipf_exponent = 1.2
key_count = "2k"
keys = "zipf"
topics = 2
partitions = 3
replicas = 2
producers = 7
consumers = 6
fan_out = 8
linger = "250us"
batch_size = "16KiB"
in_flight = 4
seed = 0xff
disk_budget = "1GB"

[mode.safe]
durability = "synced"
based_on = "idempotent"
replicas = 3
"#;

#[test]
fn every_key_reaches_the_workload() {
    let profile = resolve(EVERY_KEY, &[]).unwrap();
    let expected = Workload {
        rate: Rate::Max,
        arrivals: Arrivals::Poisson,
        duration: Duration::from_millis(1500),
        warmup: Duration::ZERO,
        drain: Duration::from_secs(60),
        size: Size::Weighted(vec![(100, 9.0), (65_536, 1.0)]),
        compressibility: 0.25,
        compression: Compression::Zstd,
        keys: Keys::Zipf { count: 2000, exponent: 1.2 },
        topics: 2,
        partitions: 3,
        replicas: 3,
        producers: 7,
        consumers: 6,
        fan_out: 8,
        linger: Duration::from_micros(250),
        batch_bytes: 16_384,
        in_flight: 4,
        seed: 255,
        disk_budget_bytes: 1_000_000_000,
    };
    assert_eq!(profile.workload(&profile.modes[0], Rate::Max), expected);
    assert_eq!(profile.workload(&profile.modes[1], Rate::Max).replicas, 2);
    let fixed = |rate| Load::Given(Rate::PerSecond(rate));
    assert_eq!(profile.loads, [fixed(50_000.0), Load::Given(Rate::Max), Load::Auto, fixed(1500.0)]);
    assert_eq!(profile.trials, 4);
    let safe = Guarantee { acks: Acks::All, durability: Durability::Synced, idempotent: true };
    assert_eq!(profile.modes[0].guarantee, safe);
}

#[test]
fn recorded_profile_reads_back_the_same() {
    let profile = resolve(EVERY_KEY, &[]).unwrap();
    let mut recorded = profile.to_json();
    recorded.as_object_mut().unwrap().remove("name");
    recorded["mode"].as_object_mut().unwrap().remove("acks-0");
    assert_eq!(resolve(&toml::to_string(&recorded).unwrap(), &[]), Ok(profile));
}

#[test]
fn byte_order_mark_and_crlf_change_nothing() {
    let saved_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(resolve(&saved_on_windows(EVERY_KEY), &[]).unwrap(), resolve(EVERY_KEY, &[]).unwrap());
    assert_refused(&saved_on_windows("trials = 1\n\nsise = 100\n"), &[], "mine.toml:3", "`size`");
}

#[test]
fn built_in_profiles_resolve_and_describe_themselves() {
    for (name, _) in BUILT_IN {
        let profile = Profile::resolve(&Source::find(Path::new(name)).unwrap(), &[]).unwrap();
        assert!(!profile.description.is_empty(), "{name}");
    }
}

#[test]
fn flags_override_the_file_and_later_flags_earlier_ones() {
    let flags =
        ["size=100B..1KiB", "trials=2", "trials = 9", "modes=acks-1, safe", "rate=10k/s,max", "keys=none"];
    let profile = resolve(EVERY_KEY, &flags).unwrap();
    assert_eq!(profile.workload.size, Size::Uniform { min: 100, max: 1024 });
    assert_eq!(profile.workload.keys, Keys::None);
    assert_eq!(profile.trials, 9);
    assert_eq!(mode_names(&profile), ["acks-1", "safe"]);
    assert_eq!(profile.loads, [Load::Given(Rate::PerSecond(10_000.0)), Load::Given(Rate::Max)]);
}

#[test]
fn own_modes_run_when_no_list_is_given() {
    let profile =
        resolve("[mode.z]\nacks = 1\n[mode.a]\nbased_on = 'z'", &["mode.a.durability=synced"]).unwrap();
    assert_eq!(mode_names(&profile), ["z", "a"]);
    let expected = Guarantee { acks: Acks::Leader, durability: Durability::Synced, idempotent: false };
    assert_eq!(profile.modes[1].guarantee, expected);
}

#[test]
fn mistyped_names_get_their_line_and_the_nearest_choice() {
    assert_refused("trials = 1\npartitons = 4", &[], "mine.toml:2", "did you mean `partitions`?");
    assert_refused("message-size = 100", &[], "mine.toml:1", "did you mean `size`?");
    assert_refused("compression = 'zst'", &[], "mine.toml:1", "did you mean `zstd`?");
    assert_refused("modes = [\n'acks-0',\n'ack-all',\n]", &[], "mine.toml:3", "did you mean `acks-all`?");
    assert_refused("[mode.x]\ndurabilty = 'synced'", &[], "mine.toml:2", "did you mean `durability`?");
    assert_refused("trials = 1", &["lingr=1ms"], "--set lingr=1ms", "did you mean `linger`?");
    assert_refused("trials = 1", &["rate=maximum"], "--set rate=maximum", "did you mean `max`?");
    assert!(Source::find(Path::new("ack-policy")).unwrap_err().0.contains("did you mean `ack-policies`?"));
}

#[test]
fn bad_values_get_the_limit_or_the_fix() {
    for (line, advice) in [
        ("size = '8B'", "the least is 24 B"),
        ("size = '1GiB'", "the most is 16 MiB"),
        ("size = '4KiB..1KiB'", "backwards"),
        ("size = '100..4KiB'", "both ends"),
        ("size = { 1KiB = 1, 1024 = 2 }", "twice"),
        ("size = [100, 200]", "a range"),
        ("producers = 0", "the least is 1"),
        ("producers = 99999999999999999999999", "the most is 1024"),
        ("producers = 1.5", "whole number"),
        ("partitions = [1, 2]", "not a list"),
        ("duration = 10", "no unit"),
        ("duration = '2d'", "the most is 24h"),
        ("rate = '1,000'", "ambiguous"),
        ("rate = 1,000", "ambiguous"),
        ("rate = 50k", "need quotes"),
        ("rate = “50k”", "straight quotes"),
        ("rate\u{a0}= 5", "no-break"),
        ("rate = 0", "\"max\""),
        ("rate = []", "at least one"),
        ("rate = ['1k', 1000]", "twice"),
        ("mode = 'acks-1'", "modes = ["),
        ("[workload]", "top of the file"),
        ("[mode.x]", "empty"),
        ("mode.acks-1.acks = 0", "built in"),
        ("mode.'../x'.acks = 0", "cannot name a mode"),
        ("mode.x.linger = '1ms'", "applies to all modes"),
    ] {
        assert_refused(line, &[], "mine.toml:1", advice);
    }
    assert_refused("# nothing", &[], "mine.toml", "no settings");
    assert_refused("trials = 1", &["trials"], "--set trials", "KEY=VALUE");
}

#[test]
fn impossible_combinations_blame_the_last_setting_involved() {
    assert_refused("modes = 'idempotent'\nin_flight = 6", &[], "mine.toml:2", "at most 5");
    assert_refused("partitions = 4\nconsumers = 4", &["partitions=2"], "--set partitions=2", "cannot share");
    assert_refused("topics = 200\npartitions = 200", &[], "mine.toml:2", "the most is 10000");
    assert_refused("partitions = 5000", &[], "mine.toml:1", "disk_budget");
    assert_refused("duration = '1s'\nlinger = '2s'", &[], "mine.toml:2", "below duration");
    assert_refused("key_count = 5", &[], "mine.toml:1", "no effect");
    assert_refused("[mode.x]\nidempotent = true\nacks = 1", &[], "mine.toml:3", "needs acks");
}

#[test]
fn summary_claims_no_linger_at_the_maximum_rate() {
    let summary = |rate| resolve("linger = '5ms'", &[rate]).unwrap().summary();
    assert!(summary("rate=5k").contains("linger 5") && !summary("rate=5k").contains("max"));
    assert!(summary("rate=['5k', 'max']").contains("(none at max)"));
    assert!(!summary("rate=max").contains("linger"));
}

#[test]
fn built_in_profiles_at_the_maximum_rate_have_several_consumers() {
    for name in ["ack-policies", "throughput", "many-partitions"] {
        let profile = Profile::resolve(&Source::find(name.as_ref()).unwrap(), &[]).unwrap();
        assert!(profile.workload.consumers >= profile.workload.producers.max(2), "{name}");
    }
}
