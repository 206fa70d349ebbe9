//! Numbers and names as people read them.

use crate::results::{Arrival, Load};

/// Stands for a figure that was not measured.
pub const ABSENT: &str = "-";

/// Three significant digits: more would claim a precision that no benchmark has.
fn scaled(value: f64, step: f64, units: &[&str]) -> String {
    if !value.is_finite() {
        return ABSENT.to_owned();
    }
    let (mut value, mut unit) = (value, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = match value {
        0.0 | 99.95.. => 0,
        9.995.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}{}", units[unit])
}

pub fn micros(us: f64) -> String {
    scaled(us, 1e3, &[" µs", " ms", " s"])
}

pub fn quantity(value: f64) -> String {
    scaled(value, 1e3, &["", "k", "M", "G"])
}

pub fn bytes(value: f64) -> String {
    scaled(value, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB"])
}

pub fn ratio(value: f64) -> String {
    scaled(value, 1.0, &["×"])
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// Every digit, since one lost message matters.
pub fn count(value: u64) -> String {
    let digits = value.to_string();
    let mut grouped = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// `1.50 ms` as `1.5 ms` and `20.0k` as `20k`, for figures that were chosen and not measured.
pub fn without_zeros(figure: &str) -> String {
    let end = figure.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(figure.len());
    let (number, unit) = figure.split_at(end);
    let number =
        if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number };
    format!("{number}{unit}")
}

pub fn load(load: Load) -> String {
    match load {
        Load::Fixed { offered_msgs_per_s, arrival } => {
            let arrival = if arrival == Arrival::Poisson { " (Poisson)" } else { "" };
            format!("{} msg/s{arrival}", without_zeros(&quantity(offered_msgs_per_s)))
        }
        Load::Max => "max rate".to_owned(),
    }
}

/// Replaces what would steer a terminal, reverse the text around it, or is illegal in XML.
pub fn printable(text: &str) -> String {
    let replace = |c: char| match c {
        '\t' | '\n' | '\r' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => '\u{fffd}',
        _ if c.is_control() => '\u{fffd}',
        _ => c,
    };
    text.chars().map(replace).collect()
}

/// Keeps both ends of a long text, since related names tend to differ at the end.
pub fn shortened(text: &str, chars_max: usize) -> String {
    let chars: Vec<char> = text.chars().collect();
    if chars.len() <= chars_max {
        return text.to_owned();
    }
    let kept = chars_max.saturating_sub(1) / 2;
    chars[..kept].iter().chain(&['…']).chain(&chars[chars.len() - kept..]).collect()
}

/// Breaks at spaces into the longest lines that `fits` accepts.
pub fn wrap(text: &str, fits: impl Fn(&str) -> bool) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if fits(&format!("{line} {word}")) => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

/// The items in order of first appearance, without repeats.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let shown = [0.5, 9.996, 99.96, 999.4, 999.6, 67e6, f64::NAN].map(micros);
        assert_eq!(shown, ["0.50 µs", "10.0 µs", "100 µs", "999 µs", "1.00 ms", "67.0 s", "-"]);
    }

    #[test]
    fn only_zeros_after_the_point_are_dropped() {
        assert_eq!(["100k", "20.0k", "1.50 ms", "0"].map(without_zeros), ["100k", "20k", "1.5 ms", "0"]);
    }

    #[test]
    fn counts_keep_every_digit() {
        assert_eq!([0, 999, 1000, 12_345_678].map(count), ["0", "999", "1,000", "12,345,678"]);
    }
}
