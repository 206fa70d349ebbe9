//! Finds the text of a profile: built in, or in a file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::exit::BadInput;
use crate::{suggest, units};

const FILE_MAX_BYTES: u64 = units::MIB;

// `bench-profiles` in this crate is a link to the top of the repository, which `cargo package` follows.
macro_rules! built_in {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../bench-profiles/", $name, ".toml")))),*]
    };
}

/// The name and text of each built-in profile.
pub const BUILT_IN: &[(&str, &str)] =
    &built_in!("quick", "ack-policies", "latency", "throughput", "many-partitions");

#[derive(Clone, Debug)]
pub struct Source {
    /// The built-in name, or the stem of the file.
    pub name: String,
    /// What errors call it.
    pub file: String,
    pub text: String,
}

impl Source {
    /// A built-in name wins over a file of that name, which `./NAME` reaches.
    pub fn find(name_or_path: &Path) -> Result<Self, BadInput> {
        let file = name_or_path.display().to_string();
        if let Some(&(name, text)) = BUILT_IN.iter().find(|(name, _)| *name == file) {
            return Ok(Self { name: file, file: format!("built-in {name}.toml"), text: text.to_owned() });
        }
        match read(name_or_path) {
            Ok(text) => {
                let name = name_or_path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                Ok(Self { name, file, text })
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound && !file.contains('/') => {
                let unknown = suggest::unknown("profile", &file, BUILT_IN.iter().map(|profile| profile.0));
                Err(BadInput(format!("{unknown}, or the path of a file (there is none of that name)")))
            }
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(BadInput(format!("{file}: the profile is not UTF-8 text; save it as UTF-8")))
            }
            Err(error) => Err(BadInput(format!("cannot read the profile {file}: {error}"))),
        }
    }
}

fn read(path: &Path) -> io::Result<String> {
    let text = io::read_to_string(File::open(path)?.take(FILE_MAX_BYTES + 1))?;
    if text.len() as u64 > FILE_MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than {}", units::show_bytes(FILE_MAX_BYTES))));
    }
    Ok(text)
}
