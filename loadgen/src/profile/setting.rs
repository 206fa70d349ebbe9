//! One `key = value` and where it was written. Files and flags both become a list of these, so that they
//! take the same values and get the same errors.

use std::fmt;

use toml::de::{DeTable, DeValue};

use crate::exit::BadInput;
use crate::units;

/// The table in which a profile defines modes of its own, as `[mode.NAME]`.
pub const MODE_TABLE: &str = "mode";

#[derive(Clone, Debug)]
pub struct Setting {
    /// One name, or `mode`, the mode's name and one of its axes.
    pub path: Vec<String>,
    pub value: Value,
    pub origin: Origin,
}

/// Numbers stay text, because only the key knows which units they may have.
#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    List(Vec<(Value, Origin)>),
    Table(Vec<(String, Value)>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Line {
        file: String,
        line: usize,
    },
    /// As it was typed, such as `--rate 5k`.
    Flag(String),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line { file, line } => write!(f, "{file}:{line}"),
            Self::Flag(flag) => f.write_str(flag),
        }
    }
}

impl Origin {
    pub fn error(&self, problem: impl fmt::Display) -> BadInput {
        BadInput(format!("{self}: {problem}"))
    }
}

impl Value {
    pub fn text(&self) -> Result<&str, String> {
        match self {
            Self::Text(text) => Ok(text.trim()),
            Self::List(_) => Err("takes one value, not a list".to_owned()),
            Self::Table(_) => Err("takes one value, not a table".to_owned()),
        }
    }

    fn from_toml(value: &DeValue<'_>, origin_at: &dyn Fn(usize) -> Origin) -> Self {
        match value {
            DeValue::String(text) => Self::Text(text.to_string()),
            DeValue::Integer(integer) => Self::Text(
                i128::from_str_radix(integer.as_str(), integer.radix())
                    .map_or_else(|_| integer.to_string(), |number| number.to_string()),
            ),
            DeValue::Float(float) => Self::Text(float.as_str().to_owned()),
            DeValue::Boolean(flag) => Self::Text(flag.to_string()),
            DeValue::Datetime(time) => Self::Text(time.to_string()),
            DeValue::Array(items) => Self::List(
                items
                    .iter()
                    .map(|item| (Self::from_toml(item.get_ref(), origin_at), origin_at(item.span().start)))
                    .collect(),
            ),
            DeValue::Table(table) => Self::Table(
                table
                    .iter()
                    .map(|(key, item)| {
                        (key.get_ref().to_string(), Self::from_toml(item.get_ref(), origin_at))
                    })
                    .collect(),
            ),
        }
    }
}

impl Setting {
    /// The value of a flag, which was typed as `flag`. Lists, tables and quoted text are written as in TOML.
    pub fn from_flag(flag: String, key: &str, text: &str) -> Result<Self, BadInput> {
        let origin = Origin::Flag(flag);
        let text = text.trim();
        let value = if text.starts_with(['[', '{', '"', '\'']) {
            let parsed = DeValue::parse(text).map_err(|error| origin.error(syntax_problem(&error, text)))?;
            Value::from_toml(parsed.get_ref(), &|_| origin.clone())
        } else {
            Value::Text(text.to_owned())
        };
        Ok(Self { path: key.trim().split('.').map(str::to_owned).collect(), value, origin })
    }

    /// The argument of `--set`.
    pub fn from_assignment(assignment: &str) -> Result<Self, BadInput> {
        let flag = format!("--set {assignment}");
        match assignment.split_once('=') {
            Some((key, text)) => Self::from_flag(flag, key, text),
            None => Err(Origin::Flag(flag).error("write KEY=VALUE, such as --set size=1KiB")),
        }
    }

    /// The settings of a TOML file, in the order of their lines.
    pub fn from_toml(file: &str, text: &str) -> Result<Vec<Self>, BadInput> {
        let line_starts: Vec<usize> = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        let line_at = |offset: usize| line_starts.partition_point(|&start| start <= offset);
        let origin_at = |offset: usize| Origin::Line { file: file.to_owned(), line: line_at(offset) + 1 };
        let table = DeTable::parse(text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = text.lines().nth(line_at(offset)).unwrap_or_default();
            origin_at(offset).error(syntax_problem(&error, line))
        })?;
        let mut settings = Vec::new();
        flatten(table.get_ref(), &[], &origin_at, &mut settings);
        settings.sort_by_key(|(offset, _)| *offset);
        Ok(settings.into_iter().map(|(_, setting)| setting).collect())
    }

    /// The items of a list, which may also be one item, or text with commas.
    pub fn items(&self) -> Result<Vec<(&str, &Origin)>, String> {
        let items: Vec<_> = match &self.value {
            Value::List(items) => items
                .iter()
                .map(|(item, origin)| Ok((item.text()?, origin)))
                .collect::<Result<_, String>>()?,
            value => value.text()?.split(',').map(|item| (item.trim(), &self.origin)).collect(),
        };
        if items.iter().all(|(item, _)| item.is_empty()) {
            return Err("needs at least one value".to_owned());
        }
        Ok(items)
    }

    pub fn error(&self, problem: impl fmt::Display) -> BadInput {
        self.origin.error(format_args!("{}: {problem}", self.path.join(".")))
    }
}

/// Descends only into `[mode.NAME]`. Any other table is the value of its key.
fn flatten(
    table: &DeTable<'_>,
    parent: &[String],
    origin_at: &dyn Fn(usize) -> Origin,
    settings: &mut Vec<(usize, Setting)>,
) {
    for (key, value) in table {
        let path = [parent, &[key.get_ref().to_string()]].concat();
        match value.get_ref() {
            DeValue::Table(inner) if path[0] == MODE_TABLE && path.len() < 3 && !inner.is_empty() => {
                flatten(inner, &path, origin_at, settings);
            }
            value => {
                let offset = key.span().start;
                let value = Value::from_toml(value, origin_at);
                settings.push((offset, Setting { path, value, origin: origin_at(offset) }));
            }
        }
    }
}

/// The parser's complaint, and the likely fix for the slips that units invite.
fn syntax_problem(error: &toml::de::Error, line: &str) -> String {
    const QUOTED_CHARS_MAX: usize = 100;
    let code = line.split('#').next().unwrap_or_default();
    let value = code.split_once('=').map_or(code, |(_, value)| value).trim();
    let has_bare_word = |item: &str| {
        let item = item.trim_matches([' ', '[', ']']);
        item.starts_with(char::is_alphanumeric) && DeValue::parse(item).is_err()
    };
    let hint = if code.contains(['“', '”', '‘', '’']) {
        "; use straight quotes (\")"
    } else if code.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        "; the line has a no-break or other special space: retype it as a plain one"
    } else if !value.starts_with('[') && units::has_comma_in_number(value) {
        "; a comma in a number is ambiguous: write 1500, 1_500 or 1.5"
    } else if (code.contains('=') || code.starts_with('[')) && value.split(',').any(has_bare_word) {
        "; words and values with units need quotes, such as \"50k\""
    } else {
        ""
    };
    let quoted: String = line.trim().chars().take(QUOTED_CHARS_MAX).collect();
    format!("not valid TOML ({}) in `{quoted}`{hint}", error.message())
}
