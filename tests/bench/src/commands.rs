//! The time that each command and each way in takes, for few records and for many.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;
use wasmill_chaos::wait_until;
use wasmill_cluster::{Postgres, free_port, output_of};

use crate::bench::Bench;
use crate::load::{Chat, SENTENCES};
use crate::report::rounded;
use crate::{peer, stage};

pub const NAME: &str = "commands";

const FEW: usize = 100;
const MANY: f64 = 500_000.0;
const SESSIONS: usize = 1_000;
const LINES_PER_REQUEST: usize = 10_000;
const WASI_COMMAND: &[u8] = include_bytes!("../../../plugins/examples/built/cards.wasm");

type Timing = fn(&Job<'_>) -> Result<Duration>;

/// In this order, since later ones use the topics that earlier ones fill.
const TIMINGS: [(&str, Timing); 10] = [
    ("`run --input`", |job| job.print("run --input=input.jsonl")),
    ("`run --input`, with a WASI command", |job| {
        job.with(&job.pipeline(), WASI_COMMAND)?
            .print("run --input=input.jsonl")
    }),
    ("`send`", |job| {
        job.time("send", &[job.input, "input.jsonl"])
    }),
    ("`run --drain`", |job| job.time("run --drain", &[])),
    ("`tail`", |job| job.print_with("tail", &[job.output])),
    ("`audit`", |job| job.time("audit", &[])),
    ("`run --drain`, where all become dead letters", |job| {
        job.failing("rate = 1")?.time("run --drain", &[])
    }),
    ("`dlq redrive`, and `run --drain`", |job| job.redrive()),
    ("gateway, JSON Lines", |job| job.post()),
    ("outbox", |job| job.relay()),
];

struct Job<'a> {
    bench: &'a Bench,
    input: &'a str,
    output: &'a str,
    lines: &'a [String],
    folder: TempDir,
}

pub fn run(bench: &mut Bench, scale: f64) -> Result<()> {
    let many = (MANY * scale) as usize;
    let (few_times, many_times) = (time_all(bench, FEW)?, time_all(bench, many)?);
    println!(
        "\n| `{NAME}` | {FEW} records | {} records | records/s |\n| --- | --: | --: | --: |",
        rounded(many as f64)
    );
    for (((name, _), few), time) in TIMINGS.iter().zip(few_times).zip(many_times) {
        println!(
            "| {name} | {few:.2} s | {time:.2} s | {} |",
            rounded(many as f64 / time)
        );
    }
    Ok(())
}

/// In seconds.
fn time_all(bench: &mut Bench, records: usize) -> Result<Vec<f64>> {
    let (input, output) = (&bench.new_topic("input")?, &bench.new_topic("output")?);
    let line = |number: usize| {
        serde_json::to_string(&Chat {
            session: format!("s{}", number % SESSIONS).into(),
            seq: (number / SESSIONS) as u64,
            sent: 0,
            text: SENTENCES[number % SENTENCES.len()].into(),
            length: None,
        })
    };
    let lines = &(0..records).map(line).collect::<Result<Vec<_>, _>>()?;
    let blank = Job {
        bench,
        input,
        output,
        lines,
        folder: TempDir::new()?,
    };
    let job = blank.with(&blank.pipeline(), stage::PLAIN)?;
    let times = TIMINGS
        .iter()
        .map(|(_, timing)| Ok(timing(&job)?.as_secs_f64()))
        .collect();
    bench.delete_topic(input)?;
    bench.delete_output(output)?;
    times
}

impl Job<'_> {
    fn pipeline(&self) -> String {
        self.pipeline_of(self.output, "plugin = 'stage.wasm'")
    }

    fn pipeline_of(&self, name: &str, stage: &str) -> String {
        let Self { input, output, .. } = self;
        format!(
            "[[pipeline]]\nname = '{name}'\ninput = '{input}'\noutput = '{output}'\nsession = 'json:/session'
             [[pipeline.stage]]\nname = 'stage'\n{stage}"
        )
    }

    /// The same job under another config, with its plugin compiled.
    fn with(&self, config: &str, plugin: &[u8]) -> Result<Self> {
        let job = Self {
            folder: peer::project(config, plugin)?,
            ..*self
        };
        fs::write(job.folder.path().join("input.jsonl"), self.lines.join("\n"))?;
        job.time("check", &[])?;
        Ok(job)
    }

    fn failing(&self, settings: &str) -> Result<Self> {
        let stage =
            format!("plugin = 'builtin:fault'\nretry.attempts = 1\nsettings = {{ {settings} }}");
        self.with(
            &self.pipeline_of(&format!("{}-failing", self.output), &stage),
            &[],
        )
    }

    fn time(&self, words: &str, arguments: &[&str]) -> Result<Duration> {
        let mut command = peer::wasmill(self.bench, self.folder.path(), words)?;
        command
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(File::create(self.folder.path().join("printed"))?);
        let began = Instant::now();
        output_of(&mut command)?;
        Ok(began.elapsed())
    }

    fn print(&self, words: &str) -> Result<Duration> {
        self.print_with(words, &[])
    }

    /// For a command that prints a line for each record.
    fn print_with(&self, words: &str, arguments: &[&str]) -> Result<Duration> {
        let time = self.time(words, arguments)?;
        let printed = fs::read_to_string(self.folder.path().join("printed"))?;
        let records = printed
            .lines()
            .filter(|line| line.contains(&format!(r#""topic":"{}""#, self.output)))
            .count();
        ensure!(
            records == self.lines.len(),
            "`{words}` printed {records} of {} records",
            self.lines.len()
        );
        Ok(time)
    }

    fn redrive(&self) -> Result<Duration> {
        let (mended, before) = (self.failing("")?, self.offsets(self.output)?);
        let time = mended.time("dlq redrive --all", &[])? + mended.time("run --drain", &[])?;
        ensure!(
            self.offsets(self.output)? >= before + self.lines.len(),
            "not all were redriven"
        );
        Ok(time)
    }

    fn post(&self) -> Result<Duration> {
        let (address, topic) = (format!("127.0.0.1:{}", free_port()?), self.input);
        let config = format!(
            "gateway = {{ listen = '{address}', topics = ['{topic}'], session = 'json:/session' }}"
        );
        let _wasmill = peer::run_config(self.bench, &config, &[])?;
        wait_until("the gateway", || Ok(TcpStream::connect(&address).is_ok()))?;
        let began = Instant::now();
        for lines in self.lines.chunks(LINES_PER_REQUEST) {
            let (body, mut answer) = (lines.join("\n"), String::new());
            let mut stream = TcpStream::connect(&address)?;
            let head = format!(
                "POST /topics/{topic} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\n\
                 content-type: application/jsonl\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            stream.write_all((head + &body).as_bytes())?;
            stream.read_to_string(&mut answer)?;
            ensure!(
                answer.ends_with(&format!(r#"{{"acknowledged":{}}}"#, lines.len())),
                "the gateway said {answer}"
            );
        }
        Ok(began.elapsed())
    }

    /// From starting the relay on a full table.
    fn relay(&self) -> Result<Duration> {
        let (postgres, topic) = (Postgres::start(None)?, self.input);
        let config = format!(
            "outbox = {{ name = '{topic}', url = '{}', topics = ['{topic}'] }}",
            postgres.url()
        );
        let folder = peer::project(&config, &[])?;
        postgres.run(&output_of(&mut peer::wasmill(
            self.bench,
            folder.path(),
            "outbox ddl",
        )?)?)?;
        postgres.run(&format!(
            "INSERT INTO wasmill_outbox (topic, session, value)
             SELECT '{topic}', n % {SESSIONS}, json_build_object('seq', n, 'text', repeat('x', 120))
             FROM generate_series(1, {}) AS n",
            self.lines.len()
        ))?;
        let (wanted, began) = (self.offsets(topic)? + self.lines.len(), Instant::now());
        let _wasmill = peer::run_config(self.bench, &config, &[])?;
        wait_until("the outbox's rows", || Ok(self.offsets(topic)? >= wanted))?;
        Ok(began.elapsed())
    }

    fn offsets(&self, topic: &str) -> Result<usize> {
        Ok(self.bench.ends(topic)?.iter().sum::<i64>() as usize)
    }
}
