//! Quantities as people write them: `50k`, `1KiB`, `1.5s`, `30%`. What could be read in two ways is refused.

use std::ops::RangeInclusive;
use std::time::Duration;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const TIB: u64 = 1 << 40;

const BINARY_UNITS: [(&str, u64); 4] = [("TiB", TIB), ("GiB", GIB), ("MiB", MIB), ("KiB", KIB)];
const DECIMAL_UNITS: [(&str, u64); 6] =
    [("TB", 1_000_000_000_000), ("GB", 1_000_000_000), ("MB", 1_000_000), ("kB", 1_000), ("B", 1), ("", 1)];

/// Splits `1.5 KiB` into its number and its unit.
fn number_and_unit(text: &str) -> Result<(f64, &str), String> {
    refuse_separators(text)?;
    let unit_start = text.trim_end_matches(|c: char| !c.is_ascii_digit()).len();
    let (digits, unit) = text.split_at(unit_start);
    match digits.replace('_', "").parse::<f64>() {
        Ok(number) if number < 0.0 => Err(format!("`{text}` is negative")),
        Ok(number) if number.is_finite() => Ok((number, unit.trim())),
        _ => Err(format!("`{text}` is not a number")),
    }
}

/// Whether a comma stands between two digits, where it could mark thousands, decimals or a list.
pub fn has_comma_in_number(text: &str) -> bool {
    text.as_bytes().windows(3).any(|w| w[0].is_ascii_digit() && w[1] == b',' && w[2].is_ascii_digit())
}

pub fn refuse_separators(text: &str) -> Result<(), String> {
    if has_comma_in_number(text) {
        return Err(format!(
            "the comma in `{text}` is ambiguous; write thousands as 1500 or 1_500, decimals as 1.5, and a list \
             as [1, 500]"
        ));
    }
    Ok(())
}

/// In much of the world `10.000` is ten thousand.
fn refuse_dotted_thousands(text: &str, unit: &str) -> Result<(), String> {
    let digits = text.strip_suffix(unit).unwrap_or(text).trim_end();
    match digits.split_once('.') {
        Some((whole, part)) if (1..=3).contains(&whole.len()) && whole != "0" && part.len() == 3 => {
            Err(format!(
                "`{text}` is ambiguous; write {whole}{part} for thousands, or another number of decimals"
            ))
        }
        _ => Ok(()),
    }
}

/// A number without a unit, such as an exponent or a weight.
pub fn plain(text: &str) -> Result<f64, String> {
    match number_and_unit(text)? {
        (number, "") => Ok(number),
        _ => Err(format!("`{text}` is not a number")),
    }
}

/// A number with an optional `k`, `M` or `G`.
pub fn scaled(text: &str) -> Result<f64, String> {
    let (number, unit) = number_and_unit(text)?;
    let factor = match unit {
        "" => refuse_dotted_thousands(text, unit).map(|()| 1.0)?,
        "k" | "K" => 1e3,
        "M" => 1e6,
        "G" => 1e9,
        _ => {
            return Err(format!(
                "unknown suffix `{unit}` in `{text}`; use k for thousands or M for millions"
            ));
        }
    };
    // 1.1 times 1000 is not quite 1100 in binary.
    Ok((number * factor * 1e6).round() / 1e6)
}

fn whole(number: f64, text: &str, of: &str) -> Result<u64, String> {
    if (number - number.round()).abs() > 1e-6 {
        return Err(format!("`{text}` is not a whole number{of}"));
    }
    Ok(number.round() as u64)
}

/// A whole number with an optional `k`, `M` or `G`.
pub fn count(text: &str) -> Result<u64, String> {
    whole(scaled(text)?, text, "")
}

/// A size. `KiB` is 1,024 bytes and `kB` is 1,000; a bare number is bytes.
pub fn bytes(text: &str) -> Result<u64, String> {
    let (number, unit) = number_and_unit(text)?;
    let mut units = BINARY_UNITS.iter().chain(&DECIMAL_UNITS);
    match units.find(|(name, _)| name.eq_ignore_ascii_case(unit)) {
        Some((_, 1)) => refuse_dotted_thousands(text, unit).and_then(|()| whole(number, text, " of bytes")),
        Some(&(_, factor)) => Ok((number * factor as f64).round() as u64),
        None => Err(match unit.to_uppercase().as_str() {
            prefix @ ("K" | "M" | "G" | "T") => format!(
                "`{text}` is ambiguous; write {number}{prefix}iB for powers of 1024 or {number}{prefix}B for \
                 powers of 1000"
            ),
            _ => format!("unknown unit `{unit}` in `{text}`; use B, KiB, MiB, GiB, kB, MB or GB"),
        }),
    }
}

/// A time with its unit. Only zero needs none.
pub fn duration(text: &str) -> Result<Duration, String> {
    refuse_separators(text)?;
    if text.starts_with('-') {
        return Err(format!("`{text}` is negative"));
    }
    match plain(text) {
        Ok(0.0) => Ok(Duration::ZERO),
        Ok(_) => Err(format!("`{text}` has no unit; write \"{text}s\" or \"{text}ms\"")),
        // Lower case, so that `5M` is not five months.
        Err(_) => humantime::parse_duration(&text.to_lowercase())
            .map_err(|_| format!("`{text}` is not a time; write it like 250us, 5ms, 1.5s, 2m or 1h")),
    }
}

/// A share from 0 to 1, written as `0.3` or `30%`.
pub fn share(text: &str) -> Result<f64, String> {
    match number_and_unit(text)? {
        (number, "") if number <= 1.0 => Ok(number),
        (number, "%") if number <= 100.0 => Ok(number / 100.0),
        _ => Err(format!("`{text}` is not a share; write 0% to 100%, or 0 to 1")),
    }
}

/// Refuses a value outside `limits`, and names the limit that it passed.
pub fn within<T: PartialOrd + Copy>(
    value: T,
    limits: RangeInclusive<T>,
    show: impl Fn(T) -> String,
) -> Result<T, String> {
    if value < *limits.start() {
        Err(format!("{} is too small; the least is {}", show(value), show(*limits.start())))
    } else if value > *limits.end() {
        Err(format!("{} is too large; the most is {}", show(value), show(*limits.end())))
    } else {
        Ok(value)
    }
}

/// A size in the largest unit that gives it exactly.
pub fn show_bytes(bytes: u64) -> String {
    let mut units = BINARY_UNITS.iter().chain(&DECIMAL_UNITS);
    let exact = units.find(|(_, factor)| bytes >= *factor && bytes.is_multiple_of(*factor));
    let (name, factor) = exact.unwrap_or(&("B", 1));
    format!("{} {name}", bytes / factor)
}

/// A time in the largest unit that gives it exactly.
pub fn show_duration(duration: Duration) -> String {
    let ns = duration.as_nanos();
    let units = [("h", 3_600_000_000_000), ("m", 60_000_000_000), ("s", 1_000_000_000), ("ms", 1_000_000)];
    match units.into_iter().chain([("us", 1_000)]).find(|(_, unit_ns)| ns.is_multiple_of(*unit_ns)) {
        _ if ns == 0 => "0ms".to_owned(),
        Some((name, unit_ns)) => format!("{}{name}", ns / unit_ns),
        None => format!("{ns}ns"),
    }
}

/// `1 partition`, `4 partitions`.
pub fn counted(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_take_decimal_suffixes() {
        for (text, expected) in
            [("50k", 50_000), ("1.1K", 1_100), ("2 M", 2_000_000), ("1_000", 1_000), ("1e5", 100_000)]
        {
            assert_eq!(count(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn sizes_tell_binary_from_decimal_units() {
        for (text, expected) in [("1KiB", 1024), ("1 kB", 1000), ("1.5mib", 3 << 19), ("100", 100), ("7B", 7)]
        {
            assert_eq!(bytes(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn times_take_fractions_and_several_parts() {
        for (text, expected_us) in [("1.5s", 1_500_000), ("1m 30s", 90_000_000), ("250µs", 250), ("0", 0)] {
            assert_eq!(duration(text), Ok(Duration::from_micros(expected_us)), "{text}");
        }
    }

    #[test]
    fn what_reads_in_two_ways_is_refused() {
        let errors = [
            count("1,000").unwrap_err(),
            count("10.000").unwrap_err(),
            bytes("1.024 B").unwrap_err(),
            bytes("16k").unwrap_err(),
            duration("1,5s").unwrap_err(),
        ];
        for error in errors {
            assert!(error.contains("ambiguous"), "{error}");
        }
        assert!(duration("10").unwrap_err().contains("no unit"));
        assert!(count("5m").unwrap_err().contains("M for millions"));
        assert!(share("50").unwrap_err().contains("100%"));
    }

    #[test]
    fn what_is_no_quantity_is_refused() {
        for text in ["", "k", "-1", "nan", "inf", "1e999", "1 000", "1.2.3", "٣", "1é"] {
            assert!(count(text).is_err() && bytes(text).is_err() && duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn shown_quantities_read_back_exactly() {
        for value in [0, 24, 1000, 1024, 1536, 3 * GIB, 1_000_001, 90_000_000_000] {
            assert_eq!(bytes(&show_bytes(value)), Ok(value));
            let time = Duration::from_nanos(value);
            assert_eq!(duration(&show_duration(time)), Ok(time));
        }
    }
}
