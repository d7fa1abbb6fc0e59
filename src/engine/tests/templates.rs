//! A page that is read by the template must give what it gives line by line.

use fastrand::Rng;

use super::limits::flood;
use super::*;
use crate::engine::plan::Plan;
use crate::engine::template::Template;

const MAX_LINE_BYTES: usize = 4096;

fn fits(plan: &mut Plan, page: &[u8]) -> bool {
    plan.template.read(page, &mut plan.cells).is_some()
}

fn planned(yaml: &str, page: &str) -> Plan {
    let mut rig = Rig::new(yaml);
    rig.feed(page);
    rig.engine.plan
}

/// As text, in which NaN equals itself.
fn read(plan: &mut Plan, page: &[u8]) -> String {
    let stats = plan.read(page, MAX_LINE_BYTES);
    format!("{stats:?} {:?} {:?}", plan.cells, plan.blind_spots)
}

fn with_other_values(page: &str, random: &mut Rng) -> String {
    const VALUES: [&str; 7] = ["0", "17.0", "1.5e+09", "-3", "NaN", "+Inf", "0.30000000000000004"];
    let change = |line: &str| match line.rsplit_once(' ') {
        Some((series, _)) if !line.starts_with('#') => format!("{series} {}\n", VALUES[random.usize(..7)]),
        _ => format!("{line}\n"),
    };
    page.lines().map(change).collect()
}

#[test]
fn real_pages_fit_whatever_their_values_and_line_ends() {
    let mut random = Rng::with_seed(1);
    for path in ["recordings/vllm-0.35.0/scrapes/0108.prom", "recordings/triton-2.51.0/scrapes/0069.prom"] {
        let page = std::fs::read_to_string(fixture(path)).unwrap();
        let other = with_other_values(&page, &mut random);
        assert!(fits(&mut planned("", &page), other.as_bytes()), "{path}");
        let [page, other] = [page, other].map(|page| page.trim_end().replace('\n', "\r\n"));
        assert!(fits(&mut planned("", &page), other.as_bytes()), "{path}");
    }
}

#[test]
fn a_page_gives_the_same_with_and_without_a_template() {
    const SETTINGS: [&str; 3] = ["", "limits: {max_series: 200}", "metrics: {exclude: ['*tokens*']}"];
    const DAMAGE: [&str; 9] = ["", "x", "7", " ", "\n", "\t", "#", " 1700", "\n# EOF\n"];
    let page = real_page();
    for (seed, yaml) in (0..).zip(SETTINGS) {
        let mut random = Rng::with_seed(seed);
        let mut plan = planned(yaml, &page);
        let mut fitted = 0;
        for _ in 0..100 {
            let mut changed = with_other_values(&page, &mut random).into_bytes();
            // Half of the damage is near the end of a line, where the value is.
            let ends: Vec<usize> = memchr::memchr_iter(b'\n', &changed).collect();
            let reach = if random.bool() { 3 } else { 40 };
            let at = ends[random.usize(1..ends.len())] - random.usize(..reach);
            changed.splice(at..at + random.usize(..2), DAMAGE[random.usize(..DAMAGE.len())].bytes());

            plan.read(page.as_bytes(), MAX_LINE_BYTES);
            fitted += usize::from(fits(&mut plan, &changed));
            let with = read(&mut plan, &changed);
            plan.template = Template::default();
            assert!(with == read(&mut plan, &changed), "{yaml}: at byte {at}");
            // Whatever template the damaged page has left.
            assert!(with == read(&mut plan, &changed), "{yaml}: at byte {at}, read again");
        }
        assert!((5..95).contains(&fitted), "{yaml}: {fitted} fitted");
    }
}

#[test]
fn a_value_that_makes_its_line_too_long_is_still_dropped() {
    let page = |value: &str| format!("{} {value}\nb 1\n", "a".repeat(1000));
    let mut rig = Rig::new("limits: {max_line_bytes: 1010}");
    rig.feed(page("1")).feed(page("123456789")).feed(page("1234567890"));
    assert_eq!(rig.engine.drops().of(DropReason::LongLine), 1);
}

#[test]
fn a_lower_limit_on_lines_applies_to_the_next_page() {
    let page = format!("{} 1\n", "a".repeat(2000));
    let mut rig = Rig::new("");
    rig.feed(&page).reconfigure("limits: {max_line_bytes: 1010}");
    assert_eq!(rig.offer(&page), Err(PageError::Empty));
}

#[test]
fn a_page_that_is_mostly_switched_off_leaves_no_template() {
    let page = tokens(1) + &flood("python_gc_collections_total", "generation", 0, 100);
    assert!(!fits(&mut planned("", &page), page.as_bytes()));
}
