//! `wasmill audit`.

use crate::support::*;

fn audit(job: &Job, config: &Config, arguments: &str, code: i32) -> Value {
    let command = job
        .command("audit", config)
        .args(["--json"])
        .args(arguments.split_whitespace());
    serde_json::from_str(&command.exits_with(code).stdout()).unwrap()
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn it_passes_a_clean_run_and_finds_a_planted_loss_repeat_and_swap() {
    let (job, config) = (Job::new(3), Config::new(probe().untraced()).then(stamp()));
    let mut outputs = job.run(&config, &round_robin(20, 10)).outputs;
    let clean = audit(&job, &config, "", 0);
    assert_eq!(
        [&clean["records"], &clean["gave_output"], &clean["outputs"]],
        [200; 3]
    );

    let position = |outputs: &[Record], label| {
        outputs
            .iter()
            .position(|output| output.label() == label)
            .unwrap()
    };
    outputs.remove(position(&outputs, "s1/4"));
    outputs.push(outputs[position(&outputs, "s2/9")].clone());
    let (first, second) = (position(&outputs, "s3/5"), position(&outputs, "s3/6"));
    outputs.swap(first, second);
    job.kafka.create_topic(&job.topic("tampered"), 3, &[]);
    Producer::new(&job.kafka, &[]).send(&job.topic("tampered"), outputs);

    let tampered = config.pipeline("output", "{job}.tampered");
    let report = audit(&job, &tampered, "--allow-filtered", 1);
    assert_eq!(
        ["no_trace", "repeats", "reordered"].map(|kind| &report[kind]["count"]),
        [1; 3]
    );
    let inputs = job.kafka.read(&job.input);
    let input = |label| &inputs[position(&inputs, label)];
    let lost = input("s1/4");
    assert_eq!(
        report["no_trace"]["examples"],
        json!([format!(
            "{}/{}/{}",
            job.input,
            lost.partition.unwrap(),
            lost.offset
        )])
    );
    for (kind, label) in [("repeats", "s2/9"), ("reordered", "s3/5")] {
        let place = format!(
            "offset {} of partition {}",
            input(label).offset,
            input(label).partition.unwrap()
        );
        assert!(
            report[kind]["examples"][0]
                .as_str()
                .unwrap()
                .contains(&place),
            "{report}"
        );
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn every_fate_of_a_record_is_counted() {
    let job = Job::new(1);
    job.kafka.create_topic(&job.topic("side"), 1, &[]);
    let stage = keeper("probe").set("routes.side", "{job}.side");
    let config = Config::new(stage)
        .dedup("json:/seq")
        .pipeline("on_dead_letter", "hold");
    let sent = [
        turn("fan", 0).ordering(json!({"copies": 3, "timers": [timer("t", 0, json!({}))]})),
        turn("routed", 0).ordering(json!({"route": "side"})),
        turn("routed", 0).ordering(json!({"route": "side"})),
        turn("filtered", 0).ordering(json!({"drop": true})),
        turn("dead", 0).ordering(json!({"permanent": "no"})),
        turn("dead", 1),
    ];
    job.run(&config, &sent);
    job.send([turn("late", 0)]);

    let report = audit(&job, &config, "--allow-filtered", 0);
    let counts = [
        "records",
        "gave_output",
        "outputs",
        "duplicates",
        "dead_lettered",
        "waiting",
        "unfinished",
    ];
    assert_eq!(counts.map(|count| &report[count]), [7, 2, 4, 1, 1, 1, 1]);
    job.command("audit", &config)
        .exits_with(1)
        .assert_says("1 records left no trace");
    assert_eq!(audit(&job, &config, "--from 1 --to 3", 0)["records"], 2);
    assert_eq!(audit(&job, &config, "--to 1h", 0)["records"], 0);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_redrive_out_of_turn_is_no_reordering() {
    let job = Job::new(1);
    let failing = probe().set("settings.hold", true).set("retry.attempts", 1);
    job.run(
        &Config::new(failing),
        &[turn("a", 0).ordering(json!({"hold": "fail"})), turn("a", 1)],
    );
    let config = Config::new(probe());
    job.dlq(&config, "redrive --all").exits_with(0);
    assert_eq!(audit(&job, &config, "", 0)["waiting"], 1);
    job.drain(&config);
    assert_eq!(labels(&job.outputs()), ["a/1", "a/0"]);
    assert_eq!(audit(&job, &config, "", 0)["gave_output"], 2);
}
