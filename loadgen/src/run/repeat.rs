//! A second go for the odd trial that other work on the host spoiled.
//!
//! Only the generator's own trouble earns one. A slow broker or a lost message is a result, and stays.

use ackbench_plots::results::{Messages, Results, Run};
use ackbench_plots::text;

/// When more than one trial in this many was disturbed, that is how the host is, and the report shows it.
const ONE_IN: usize = 4;

/// Those of the `disturbed`, each with its index into `runs`, that are worth running again.
pub fn worthwhile<T>(runs: &[Run], mut disturbed: Vec<(usize, T)>) -> Vec<(usize, T)> {
    disturbed.retain(|&(index, _)| {
        let run = &runs[index];
        let Messages { lost, duplicated, reordered, corrupted, failed, .. } = run.messages;
        let was_passing =
            runs.iter().any(|other| other.valid && other.mode == run.mode && other.load == run.load);
        was_passing && [lost, duplicated, reordered, corrupted, failed] == [0; 5]
    });
    if disturbed.len() * ONE_IN > runs.len() { Vec::new() } else { disturbed }
}

/// Puts `second` in the place of the run at `index`, which is kept aside, and says so in the report.
pub fn replace(results: &mut Results, index: usize, second: Run) {
    let first = std::mem::replace(&mut results.runs[index], second);
    let p99_us = first.latency_us.end_to_end.as_ref().map_or(f64::NAN, |latency| latency.quantile_us(0.99));
    results.notes.push(format!(
        "Trial {} of {} at {} was run again. Its first go, with {} msg/s and an end-to-end p99 of {}, is under \
         set_aside in result.json: \"{}\"",
        first.trial,
        first.mode,
        text::load(first.load),
        text::quantity(first.msgs_per_s),
        text::micros(p99_us),
        first.reasons.join(" "),
    ));
    results.set_aside.push(first);
}

#[cfg(test)]
mod tests {
    use ackbench_plots::results::Load;

    use super::*;

    fn runs(valid: [bool; 4]) -> Vec<Run> {
        valid.map(|valid| Run { valid, ..Run::new("acks-1", Load::Max) }).into()
    }

    fn repeated(runs: &[Run]) -> Vec<usize> {
        let disturbed = (0..runs.len()).filter(|&index| !runs[index].valid).map(|index| (index, ()));
        worthwhile(runs, disturbed.collect()).into_iter().map(|(index, ())| index).collect()
    }

    #[test]
    fn only_a_rare_and_passing_disturbance_earns_a_repeat() {
        let mut one_of_four = runs([true, false, true, true]);
        assert_eq!(repeated(&one_of_four), [1]);
        assert!(repeated(&runs([true, false, false, true])).is_empty());
        one_of_four[1].mode = "never-valid".to_owned();
        assert!(repeated(&one_of_four).is_empty());
    }

    #[test]
    fn trial_that_lost_a_message_is_never_set_aside() {
        let mut runs = runs([true, false, true, true]);
        runs[1].messages.lost = 1;
        assert!(repeated(&runs).is_empty());
    }

    #[test]
    fn report_says_what_was_set_aside() {
        let mut results = Results { runs: runs([true, false, true, true]), ..Results::default() };
        results.runs[1].msgs_per_s = 1234.0;
        results.runs[1].reasons.push("CPU steal: 9%.".to_owned());
        let first = results.runs[1].clone();
        replace(&mut results, 1, runs([true; 4]).remove(0));
        assert_eq!(results.set_aside, [first]);
        assert!(results.notes[0].contains("CPU steal: 9%."));
        assert_eq!(results.runs, runs([true; 4]));
        assert!(results.notes[0].contains("run again") && results.notes[0].contains("1.23k msg/s"));
    }
}
