//! Picks a name from a list, or says which one was probably meant.

/// Below this similarity, from 0 to 1, a guess is more likely to mislead than to help.
const SIMILARITY_MIN: f64 = 0.7;

/// The choice that is most like `typed`, if any is much like it.
pub fn nearest<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let scored = choices.into_iter().map(|choice| (strsim::jaro_winkler(&typed, choice), choice));
    // Of equals, `min_by` keeps the first.
    let (similarity, choice) = scored.min_by(|a, b| b.0.total_cmp(&a.0))?;
    (similarity >= SIMILARITY_MIN).then_some(choice)
}

/// The message for a `kind` of name, such as "mode", that is not among `choices`.
pub fn unknown<'a>(kind: &str, typed: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    let choices: Vec<&str> = choices.into_iter().collect();
    let guess = match nearest(typed, choices.iter().copied()) {
        Some(choice) => format!("; did you mean `{choice}`?"),
        None => ".".to_owned(),
    };
    format!("unknown {kind} `{typed}`{guess} The choices are: {}", choices.join(", "))
}

/// The names of the values of a setting, for reading and for writing.
pub struct Choices<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: Copy + PartialEq> Choices<T> {
    /// Ignores case. A value may have several names.
    pub fn parse(&self, typed: &str) -> Result<T, String> {
        let found = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(typed));
        found.map(|&(_, value)| value).ok_or_else(|| unknown("value", typed, self.0.iter().map(|c| c.0)))
    }

    /// The first name of `value`.
    pub fn name(&self, value: T) -> &'static str {
        self.0.iter().find(|choice| choice.1 == value).map_or("", |choice| choice.0)
    }
}
