//! One colour and one marker for each mode, the same in every chart and table.

use plotters::style::RGBColor;

/// Okabe and Ito's palette for colour-blind readers, without the yellow, which is too faint on white.
/// Grey stands in for the black, on which whiskers would not show.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
    RGBColor(0x70, 0x70, 0x70),
];

/// Outlines in pixels. Five shapes and seven colours repeat as a pair only after 35 modes.
const MARKERS: [&[(i32, i32)]; 5] = [
    &[(-4, -4), (4, -4), (4, 4), (-4, 4)],
    &[(0, -6), (5, 4), (-5, 4)],
    &[(0, -6), (6, 0), (0, 6), (-6, 0)],
    &[(-5, -4), (5, -4), (0, 6)],
    &[(-2, -5), (2, -5), (5, -2), (5, 2), (2, 5), (-2, 5), (-5, 2), (-5, -2)],
];

/// These keep their looks from one report to the next, whichever of them are run.
const USUAL_MODES: [&str; 5] = ["acks-0", "acks-1", "acks-all", "acks-all-fsync", "idempotent"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Look {
    pub colour: RGBColor,
    pub marker: &'static [(i32, i32)],
}

impl Look {
    pub fn css(self) -> String {
        let RGBColor(red, green, blue) = self.colour;
        format!("#{red:02x}{green:02x}{blue:02x}")
    }
}

pub struct Palette<'a> {
    slots: Vec<Option<&'a str>>,
}

impl<'a> Palette<'a> {
    pub fn new(modes: &[&'a str]) -> Self {
        let mut slots = USUAL_MODES.map(|usual| modes.contains(&usual).then_some(usual)).to_vec();
        for mode in modes.iter().filter(|mode| !USUAL_MODES.contains(mode)) {
            match slots.iter_mut().find(|slot| slot.is_none()) {
                Some(free) => *free = Some(mode),
                None => slots.push(Some(mode)),
            }
        }
        Self { slots }
    }

    pub fn look(&self, mode: &str) -> Look {
        let slot = self.slots.iter().position(|slot| *slot == Some(mode)).unwrap_or(self.slots.len());
        Look { colour: COLOURS[slot % COLOURS.len()], marker: MARKERS[slot % MARKERS.len()] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::distinct;

    #[test]
    fn built_in_mode_keeps_its_look_in_any_company() {
        let all = Palette::new(&USUAL_MODES);
        assert_eq!(Palette::new(&["mine", "acks-all"]).look("acks-all"), all.look("acks-all"));
    }

    #[test]
    fn thirty_five_modes_all_look_different() {
        let names: Vec<String> = (0..34).map(|n| n.to_string()).collect();
        let modes: Vec<&str> = names.iter().map(String::as_str).chain(["acks-1"]).collect();
        let palette = Palette::new(&modes);
        assert_eq!(distinct(modes.iter().map(|mode| palette.look(mode))).len(), 35);
    }
}
