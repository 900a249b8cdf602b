//! What one instance's `init` builds serves all later instances of its stage.

use crate::support::*;

#[test]
fn init_builds_once_for_each_stage_however_many_instances_it_has() {
    let building = |name| {
        let stage = probe_named(name).set("settings.init", "cache");
        stage.set("fresh_instance", true)
    };
    let config = Config::new(building("first")).then(building("second"));
    let outcome = run_local(&config, &round_robin(20, 1));

    assert_eq!(outcome.clean_outputs().len(), 20);
    let stderr = outcome.mill.stderr();
    assert_eq!(stderr.matches("built").count(), 2, "{stderr}");
}

#[test]
fn a_call_cannot_leave_anything_in_the_cache() {
    let record = turn("a", 0).ordering(json!({"set_cache": true}));
    let outcome = run_local(&Config::new(probe()), &[record]);
    assert_dead_letter(only(&outcome.dead_letters), 1, "only init may set");
}

#[test]
fn nlu_instances_that_load_the_cached_model_answer_as_the_one_that_trained_it() {
    let intents = std::fs::read(repository().join("configs/intents.toml")).unwrap();
    let stage = Stage::new("nlu", "builtin:nlu").set("settings.intents", "${file:intents.toml}");
    let config = Config::new(stage.set("fresh_instance", true));
    let records = vec![turn("a", 0).with("text", "Where is my parcel?"); 5];
    let command = local(&config).file("intents.toml", intents);
    let outcome = Outcome::of_local(command.records(&records));

    let outputs = outcome.clean_outputs();
    assert_eq!(outputs.len(), 5);
    assert_eq!(outputs[0].json()["intent"], "order");
    assert!(outputs.iter().all(|each| each.value == outputs[0].value));
}
