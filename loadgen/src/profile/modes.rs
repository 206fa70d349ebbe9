//! The modes that a profile defines, as `[mode.NAME]`.

use super::keys::{self, REPLICAS};
use super::setting::{Setting, Value};
use crate::exit::BadInput;
use crate::mode::{ACKS, DURABILITIES, Mode};
use crate::suggest::{self, Choices};
use crate::trial::{Acks, Durability, Guarantee};

const AXES: [&str; 6] = ["based_on", "description", "acks", "durability", "idempotent", "replicas"];
const FLAGS: Choices<bool> = Choices(&[("true", true), ("false", false)]);
const NAME_MAX_CHARS: usize = 32;

/// The modes that `settings` define, in the order of their first lines.
pub fn define(settings: &[Setting]) -> Result<Vec<Mode>, BadInput> {
    let mut known = Mode::built_in();
    let built_in_count = known.len();
    for first in settings {
        let name = match (first.path.as_slice(), &first.value) {
            ([_, name, _], _) => name,
            ([_, _], Value::Table(_)) => {
                return Err(first.error("the mode is empty; set `acks` or `based_on`"));
            }
            _ => {
                return Err(first.error(
                    "to choose modes, write modes = [\"acks-1\"]; to define one, write a [mode.NAME] table",
                ));
            }
        };
        match known.iter().position(|mode| mode.name == *name) {
            Some(index) if index < built_in_count => {
                return Err(first.error(format_args!(
                    "`{name}` is built in and cannot change; choose another name, with based_on = \"{name}\""
                )));
            }
            Some(_) => {}
            None => {
                check_name(name).map_err(|problem| first.origin.error(problem))?;
                let own: Vec<_> =
                    settings.iter().filter(|s| s.path.len() == 3 && s.path[1] == *name).collect();
                known.push(build(name, first, &own, &known)?);
            }
        }
    }
    Ok(known.split_off(built_in_count))
}

/// Names go into file names, CSV and lists with commas.
fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
    if is_plain && name.len() <= NAME_MAX_CHARS {
        return Ok(());
    }
    Err(format!(
        "`{name}` cannot name a mode; use up to {NAME_MAX_CHARS} letters, digits, `-` and `_`, starting with a \
         letter or digit"
    ))
}

pub fn find<'a>(name: &str, known: &'a [Mode]) -> Result<&'a Mode, String> {
    let found = known.iter().find(|mode| mode.name == name);
    found.ok_or_else(|| suggest::unknown("mode", name, known.iter().map(|mode| mode.name.as_str())))
}

fn build(name: &str, first: &Setting, settings: &[&Setting], known: &[Mode]) -> Result<Mode, BadInput> {
    let mut mode = Mode {
        name: name.to_owned(),
        description: String::new(),
        guarantee: Guarantee { acks: Acks::All, durability: Durability::Written, idempotent: false },
        replicas: None,
    };
    // The base comes first, wherever it was written.
    let (bases, axes): (Vec<&Setting>, Vec<_>) = settings.iter().partition(|s| s.path[2] == "based_on");
    for setting in bases.into_iter().chain(axes) {
        set_axis(&mut mode, setting, known).map_err(|problem| setting.error(problem))?;
    }
    let Guarantee { acks, durability, idempotent } = mode.guarantee;
    if idempotent && acks != Acks::All {
        let culprit = settings.iter().rfind(|s| matches!(s.path[2].as_str(), "acks" | "idempotent"));
        return Err(culprit.unwrap_or(&first).error("an idempotent producer needs acks = \"all\""));
    }
    if mode.description.is_empty() {
        let idempotence = if idempotent { ", idempotent" } else { "" };
        mode.description =
            format!("acks={}, {}{idempotence}.", ACKS.name(acks), DURABILITIES.name(durability));
    }
    Ok(mode)
}

fn set_axis(mode: &mut Mode, setting: &Setting, known: &[Mode]) -> Result<(), String> {
    let text = || setting.value.text();
    match setting.path[2].as_str() {
        "based_on" => {
            let base = find(text()?, known)?;
            (mode.guarantee, mode.replicas) = (base.guarantee, base.replicas);
        }
        "description" => mode.description = keys::description(text()?)?,
        "acks" => mode.guarantee.acks = ACKS.parse(text()?)?,
        "durability" => mode.guarantee.durability = DURABILITIES.parse(text()?)?,
        "idempotent" => mode.guarantee.idempotent = FLAGS.parse(text()?)?,
        "replicas" => mode.replicas = Some(keys::count(text()?, REPLICAS)? as u16),
        key if keys::KEYS.iter().any(|known| known.name == key) => {
            return Err(format!("`{key}` applies to all modes; move it above the first [mode.NAME] table"));
        }
        key => return Err(suggest::unknown("key", key, AXES)),
    }
    Ok(())
}
