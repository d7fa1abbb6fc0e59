//! The `objectives` setting.

use std::time::Duration;

use super::*;

#[test]
fn an_objective_needs_only_a_name_and_a_limit() {
    let settings = nothing().set("objectives.0.name=chat").set("objectives.0.ttft=0.5s").settings();
    let [objective] = settings.objectives.as_slice() else { panic!("{settings:?}") };
    assert_eq!((objective.ttft, objective.tpot), (Some(Duration::from_millis(500)), None));
    assert_eq!((objective.models.as_slice(), objective.target), (&["*".to_owned()][..], 0.99));
    assert_eq!(yaml(&settings.to_canonical_yaml()).settings(), settings);
}

#[test]
fn each_error_in_an_objective_names_its_remedy() {
    for (objectives, words) in [
        ("[{ttft: 1s}]", "is missing; set it"),
        ("[{name: a}]", "has no limit; set ttft, tpot or duration"),
        ("[{name: a, ttft: 500}]", "write 500s or 500ms"),
        ("[{name: a, tpot: 0s}]", "write at least 1ms"),
        ("[{name: a, ttft: 1s, target: 99.9}]", "such as 0.999 for 99.9%"),
        ("[{name: a, ttft: 1s}, {name: a, tpot: 1s}]", "give each a name of its own"),
    ] {
        let given = yaml(&format!("objectives: {objectives}"));
        given.refused(words);
        assert_eq!(given.errors().len(), 1, "{objectives}");
    }
}
