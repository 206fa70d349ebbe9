//! Files that change while the engine is away: flipped bits, bad indexes, lost metadata.

use rand::Rng;

use crate::sim::{
    Draft, Ending, Failure, KIB, MIB, Message, SHORT_SEGMENTS, Sim, assert_logged, logged, with_topic,
};

const BATCHES_PER_SEGMENT: usize = 6;

/// Fills three segments of `t`, a message to a batch, and the topic `other`; then ends the run.
fn fill_and_end(sim: &mut Sim, value_bytes: usize, ending: Ending) -> (Vec<Message>, Vec<Message>) {
    sim.create("other", 1, &[]).unwrap();
    let acked = sim.fill_segments("t", 3, BATCHES_PER_SEGMENT, Draft::of(1, value_bytes));
    let other = sim.fill("other", 0, 2, Draft::of(1, 10));
    sim.end(ending);
    (acked, other)
}

fn segments_of_t(sim: &Sim) -> Vec<String> {
    sim.disk.paths(".log").into_iter().filter(|path| path.contains("/t/")).collect()
}

#[test]
fn flipped_bit_is_reported_and_neither_served_nor_cut_away() {
    with_topic(24, 1, &[SHORT_SEGMENTS], |mut sim| {
        let (acked, other) = fill_and_end(&mut sim, 40, Ending::Stop);
        for (segment, path) in segments_of_t(&sim).into_iter().enumerate() {
            let mut copy = sim.fork();
            let batch_bytes = copy.disk.read(&path).len() / BATCHES_PER_SEGMENT;
            let batch = copy.rng.random_range(0..BATCHES_PER_SEGMENT);
            // Bytes 12 to 15 are the leader epoch, which Kafka's format leaves outside the CRC.
            let byte = (16 + copy.rng.random_range(0..batch_bytes - 4)) % batch_bytes;
            let bit = 1 << copy.rng.random_range(0..8);
            copy.disk.tamper(&path, |bytes| bytes[batch * batch_bytes + byte] ^= bit);
            let damaged = copy.disk.read(&path);

            let offset = segment * BATCHES_PER_SEGMENT + batch;
            for _ in 0..2 {
                copy.start().unwrap();
                assert_eq!(copy.fetch("t", 0, offset as i64, MIB), Err(Failure::CORRUPT));
                assert_eq!(copy.read("t", 0), Err(Failure::CORRUPT));
                assert_logged(&["ERROR", &path, &format!("byte {}, offset {offset}:", batch * batch_bytes)]);
                assert_eq!(copy.read("other", 0).unwrap()[..other.len()], other);
                copy.append("other", 0, Draft::of(1, 10)).unwrap();
                copy.end(Ending::Stop);
                assert_eq!(copy.disk.read(&path), damaged);
            }

            copy.disk.tamper(&path, |bytes| bytes[batch * batch_bytes + byte] ^= bit);
            copy.start().unwrap();
            assert_eq!(copy.read("t", 0).unwrap(), acked, "restoring the file restores the log");
        }
    });
}

#[test]
fn log_around_a_damaged_old_segment_goes_on() {
    with_topic(2, 1, &[SHORT_SEGMENTS], |mut sim| {
        let (acked, _) = fill_and_end(&mut sim, 40, Ending::Stop);
        sim.disk.tamper(&segments_of_t(&sim)[0], |bytes| *bytes.last_mut().unwrap() ^= 1);
        sim.start().unwrap();
        assert_eq!(sim.fetch("t", 0, 0, MIB).unwrap().messages, acked[..BATCHES_PER_SEGMENT - 1]);
        let more = sim.append("t", 0, Draft::of(1, 10)).unwrap();
        let rest = sim.read_from("t", 0, BATCHES_PER_SEGMENT as i64).unwrap();
        assert_eq!(rest, [&acked[BATCHES_PER_SEGMENT..], &more].concat());
    });
}

#[test]
fn search_by_time_does_not_pass_over_damage() {
    with_topic(2, 1, &[SHORT_SEGMENTS], |mut sim| {
        for timestamp_ms in [1000, 2000, 3000] {
            sim.fill_segments("t", 1, 1, Draft { timestamp_ms: Some(timestamp_ms), ..Draft::of(1, 40) });
        }
        sim.end(Ending::Stop);
        sim.disk.tamper(&segments_of_t(&sim)[1], |bytes| bytes.truncate(70));
        sim.start().unwrap();
        assert_eq!(sim.list_offset("t", 0, 500), Ok(0));
        assert_eq!(sim.list_offset("t", 0, 1500), Err(Failure::CORRUPT));
    });
}

#[test]
fn shortened_or_missing_segment_is_damage_and_not_a_shorter_log() {
    with_topic(2, 1, &[SHORT_SEGMENTS], |mut sim| {
        fill_and_end(&mut sim, 40, Ending::Stop);
        for path in &segments_of_t(&sim)[1..] {
            for remove in [false, true] {
                let mut copy = sim.fork();
                match remove {
                    true => copy.disk.remove(path),
                    false => copy.disk.tamper(path, |bytes| bytes.truncate(bytes.len() / 2)),
                }
                let files = copy.disk.paths(".log");
                copy.start().unwrap();
                assert_eq!(copy.read("t", 0), Err(Failure::CORRUPT));
                assert_eq!(copy.disk.paths(".log"), files);
                copy.delete("t").unwrap();
            }
        }
    });
}

#[test]
fn damage_in_the_middle_of_the_journal_is_reported() {
    with_topic(1, 1, &[], |mut sim| {
        sim.fill("t", 0, 3, Draft::of(1, 100));
        sim.end(Ending::WORST);
        let used = |path: &String| sim.disk.read(path).iter().any(|&byte| byte != 0);
        let path = sim.disk.paths(".journal").into_iter().find(used).unwrap();
        sim.disk.tamper(&path, |bytes| bytes[4 * KIB + 100] ^= 1);
        sim.start().unwrap();
        assert_logged(&["ERROR", &path, "byte 4096"]);
        assert_eq!(sim.read("t", 0), Err(Failure::CORRUPT));
    });
}

/// Each of the ways in which a small file goes bad.
const HARMS: [fn(&Sim, &str); 4] = [
    |sim, path| sim.disk.remove(path),
    |sim, path| sim.disk.tamper(path, Vec::clear),
    |sim, path| {
        sim.disk.tamper(path, |bytes| bytes.iter_mut().skip(9).take(1).for_each(|byte| *byte ^= 0x10))
    },
    |sim, path| sim.disk.tamper(path, |bytes| bytes.fill(0xff)),
];

#[test]
fn missing_stale_and_overlong_indexes_are_rebuilt() {
    with_topic(2, 1, &[SHORT_SEGMENTS], |mut sim| {
        // The same first segment, as it would be had it ended sooner or later.
        sim.end(Ending::Stop);
        let [stale, overlong] = [BATCHES_PER_SEGMENT - 3, BATCHES_PER_SEGMENT + 3].map(|batches| {
            let mut other = sim.fork();
            other.start().unwrap();
            other.fill_segments("t", 2, batches, Draft::of(1, 30 * KIB));
            other.end(Ending::Stop);
            other.disk.read(&other.disk.paths(".index")[0])
        });
        sim.start().unwrap();
        let (acked, _) = fill_and_end(&mut sim, 30 * KIB, Ending::Stop);
        let path = sim.disk.paths(".index").remove(0);
        let good = sim.disk.read(&path);

        let mut check = |harm: &dyn Fn(&Sim, &str)| {
            let mut copy = sim.fork();
            harm(&copy, &path);
            copy.start().unwrap();
            for message in acked.iter().rev() {
                assert_eq!(copy.fetch("t", 0, message.offset, 1).unwrap().messages, [*message]);
            }
            assert_eq!(copy.list_offset("t", 0, 0), Ok(0));
            assert_eq!(copy.disk.read(&path), good);
        };
        HARMS.iter().for_each(|harm| check(harm));
        check(&|sim, path| sim.disk.tamper(path, |bytes| bytes.truncate(bytes.len() - 1)));
        for wrong in [stale, overlong] {
            check(&|sim, path| sim.disk.tamper(path, |bytes| bytes.clone_from(&wrong)));
        }
        assert!(!logged(&["ERROR"]));
    });
}

/// After `harm` to `paths` the engine either has every message, or refuses to start, names the
/// file, and has every message once the file is restored. Returns whether it started.
fn loses_nothing(sim: &mut Sim, paths: &[String], harm: fn(&Sim, &str), acked: &[Message]) -> bool {
    let mut copy = sim.fork();
    paths.iter().for_each(|path| harm(&copy, path));
    let refusal = copy.start().err();
    if let Some(error) = &refusal {
        assert!(error.to_string().contains(&paths[0]), "{error} does not name {}", paths[0]);
        paths.iter().for_each(|path| copy.disk.restore(path, sim.disk.read(path)));
        copy.start().unwrap();
    }
    assert_eq!(copy.read("t", 0).unwrap(), acked, "after harm to {paths:?}");
    refusal.is_none()
}

#[test]
fn harm_to_any_metadata_file_never_costs_data() {
    for ending in [Ending::Stop, Ending::WORST] {
        with_topic(1, 1, &[SHORT_SEGMENTS], |mut sim| {
            let (acked, _) = fill_and_end(&mut sim, 40, ending);
            let mut paths = sim.disk.paths("");
            paths.retain(|path| !path.ends_with(".log") && !path.ends_with(".journal"));
            assert!(paths.len() > 10);
            for (path, harm) in paths.iter().flat_map(|path| HARMS.map(|harm| (path, harm))) {
                let started = loses_nothing(&mut sim, std::slice::from_ref(path), harm, &acked);
                assert_eq!(started, !path.ends_with("/format"), "{path}");
                if let Some(stem) = path.strip_suffix("-a") {
                    loses_nothing(&mut sim, &[path.clone(), format!("{stem}-b")], harm, &acked);
                }
            }
            for path in sim.disk.paths(".journal") {
                for harm in &HARMS[..2] {
                    assert!(!loses_nothing(&mut sim, std::slice::from_ref(&path), *harm, &acked));
                }
            }
        });
    }
}
