//! Commands, their flags and the words that the flags take, as `-h` lists them.

use super::{Lines, assert_still_offered};
use crate::support::run;

#[test]
fn commands_and_flags() {
    let mut offered = Lines::new();
    describe(&[], &mut offered);
    assert_still_offered("commands", &offered);
}

fn describe(command: &[&str], offered: &mut Lines) {
    let help = run(&[command, &["-h"]].concat()).stdout;
    let name = [&["infertap"], command].concat().join(" ");
    for (heading, entry) in entries(&help) {
        let words: Vec<_> = entry.split_whitespace().collect();
        if heading == "Commands:" {
            if words[0] != "help" {
                describe(&[command, &words[..1]].concat(), offered);
            }
            continue;
        }
        let flags = words.iter().take_while(|word| word.starts_with('-'));
        let mut flags: Vec<_> = flags.map(|flag| flag.trim_end_matches(',')).collect();
        offered.extend(flags.iter().map(|flag| format!("{name} {flag}")));
        if let Some((_, rest)) = words.join(" ").split_once("[possible values: ") {
            let taker = flags.pop().map_or_else(|| name.clone(), |flag| format!("{name} {flag}"));
            let values = rest.split_once(']').unwrap().0.split(", ");
            offered.extend(values.map(|value| format!("{taker} {value}")));
        }
    }
    offered.insert(name);
}

/// Each entry of a help text under its heading, with wrapped lines joined.
fn entries(help: &str) -> Vec<(&str, String)> {
    let mut entries: Vec<(&str, String)> = Vec::new();
    let mut heading = "";
    for line in help.lines() {
        let indent = line.len() - line.trim_start().len();
        match indent {
            0 => heading = line,
            _ if heading == "Examples:" => {}
            2 | 6 => entries.push((heading, line.to_owned())),
            _ => {
                if let Some((_, entry)) = entries.last_mut() {
                    entry.push_str(line);
                }
            }
        }
    }
    entries
}
