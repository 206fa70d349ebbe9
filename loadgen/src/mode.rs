//! A mode is a named setting of independent axes. What it promises follows from them.

use ackbench_plots::results;
use serde_json::json;

use crate::suggest::Choices;
use crate::trial::{Acks, Durability, Guarantee};

pub const ACKS: Choices<Acks> = Choices(&[
    ("0", Acks::None),
    ("1", Acks::Leader),
    ("all", Acks::All),
    ("none", Acks::None),
    ("leader", Acks::Leader),
    ("-1", Acks::All),
]);
pub const DURABILITIES: Choices<Durability> =
    Choices(&[("written", Durability::Written), ("synced", Durability::Synced)]);

#[derive(Clone, Debug, PartialEq)]
pub struct Mode {
    pub name: String,
    pub description: String,
    pub guarantee: Guarantee,
    /// Overrides the profile's `replicas`.
    pub replicas: Option<u16>,
}

/// Name, acks, durability, idempotence and description.
const BUILT_IN: [(&str, Acks, Durability, bool, &str); 5] = [
    ("acks-0", Acks::None, Durability::Written, false, "The producer waits for no answer."),
    ("acks-1", Acks::Leader, Durability::Written, false, "Acked once in the leader's page cache."),
    ("acks-all", Acks::All, Durability::Written, false, "Acked once in every in-sync replica's page cache."),
    ("acks-all-fsync", Acks::All, Durability::Synced, false, "Acked once on every in-sync replica's disk."),
    ("idempotent", Acks::All, Durability::Written, true, "As acks-all, and a retry is never stored twice."),
];

/// What is known about the place where a mode runs, as far as it changes the promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// The embedded engine, on a disk.
    Disk,
    /// The embedded engine, on a file system in memory.
    Memory,
    /// Somebody else's brokers.
    Unknown,
}

impl Mode {
    pub fn built_in() -> Vec<Self> {
        let mode = |(name, acks, durability, idempotent, description): (&str, _, _, _, &str)| Self {
            name: name.to_owned(),
            description: description.to_owned(),
            guarantee: Guarantee { acks, durability, idempotent },
            replicas: None,
        };
        BUILT_IN.map(mode).into()
    }

    /// The axes as a profile would write them.
    pub fn axes(&self) -> serde_json::Value {
        let mut axes = json!({
            "description": self.description,
            "acks": ACKS.name(self.guarantee.acks),
            "durability": DURABILITIES.name(self.guarantee.durability),
            "idempotent": self.guarantee.idempotent,
        });
        if let Some(replicas) = self.replicas {
            axes["replicas"] = replicas.into();
        }
        axes
    }

    /// The worst event after which every acked message is still there.
    pub fn survives(&self, replicas: u16, storage: Storage) -> &'static str {
        let on_disk = self.guarantee.durability == Durability::Synced && storage != Storage::Memory;
        match (self.guarantee.acks, replicas > 1, on_disk) {
            (Acks::None, ..) => "nothing",
            // A follower that lacks the message may take over, and the old leader then drops it too.
            (Acks::Leader, true, _) => "nothing certain",
            (_, false, false) => "process crash",
            (_, false, true) => "power loss",
            (Acks::All, true, false) => "broker loss",
            (Acks::All, true, true) => "broker and power loss",
        }
    }

    /// The mode as a report shows it, among the `others` of its run.
    pub fn promise(&self, profile_replicas: u16, storage: Storage, others: &[Self]) -> results::Mode {
        let Guarantee { acks, durability, .. } = self.guarantee;
        let name = &self.name;
        let replicas_of = |mode: &Self| mode.replicas.unwrap_or(profile_replicas);
        let replicas = replicas_of(self);
        let mut notes = Vec::new();
        let is_twin = |other: &&Self| {
            replicas_of(other) == 1 && other.guarantee == Guarantee { acks: Acks::All, ..self.guarantee }
        };
        match (acks, replicas) {
            (Acks::Leader, 1) => notes.extend(others.iter().filter(is_twin).map(|twin| {
                format!(
                    "With one replica, {name} and {} promise the same; any gap between them is noise.",
                    twin.name
                )
            })),
            (Acks::Leader, _) => {
                notes
                    .push(format!("{name} loses acked messages when a follower that lacks them takes over."));
            }
            (Acks::All, 2..) => notes.push(format!(
                "{name} survives the loss of a broker only while more than one replica is in sync."
            )),
            _ => {}
        }
        if durability == Durability::Synced && storage == Storage::Unknown {
            notes.push(format!(
                "{name} asks for a sync with flush.messages=1; ackbench cannot see whether the target makes one."
            ));
        }
        results::Mode {
            name: name.clone(),
            description: self.description.clone(),
            survives: self.survives(replicas, storage).to_owned(),
            notes,
            skipped: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn survivals(replicas: u16, storage: Storage) -> Vec<&'static str> {
        Mode::built_in().iter().map(|mode| mode.survives(replicas, storage)).collect()
    }

    #[test]
    fn only_a_sync_to_a_disk_survives_power_loss() {
        let crash = "process crash";
        assert_eq!(survivals(1, Storage::Disk), ["nothing", crash, crash, "power loss", crash]);
        assert_eq!(survivals(1, Storage::Memory), ["nothing", crash, crash, crash, crash]);
    }

    #[test]
    fn acks_1_and_acks_all_promise_the_same_only_with_one_replica() {
        let modes = Mode::built_in();
        let notes = |replicas| modes[1].promise(replicas, Storage::Disk, &modes).notes.join(" ");
        assert!(notes(1).contains("acks-1 and acks-all promise the same"));
        assert!(!notes(3).contains("the same"));
        assert_eq!(survivals(3, Storage::Unknown)[1..3], ["nothing certain", "broker loss"]);
    }
}
