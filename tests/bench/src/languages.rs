//! What a call and an instance cost in each SDK's language, measured through `run --input`.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use wasmill_languages::{Language, Project};

use crate::load::SENTENCES;

pub const NAME: &str = "languages";

const CALLS: usize = 100_000;
const NEW_INSTANCES: usize = 1_000;
const PARKED_INSTANCES: usize = 200;

struct Usage {
    cpu: Duration,
    peak_bytes: f64,
}

/// Prints a table of its own, since it needs no broker and has no peers.
pub fn run(wasmill: &Path) -> Result<()> {
    println!(
        "\n| language | plugin | CPU per record | new instance | memory per parked call | first start | later starts |"
    );
    println!("| --- | --: | --: | --: | --: | --: | --: |");
    for language in Language::ALL {
        language.install()?;
        let project = Project::new(wasmill, language)?.with_toolchain()?;
        project.build_conformance_guest()?;

        let chat = |line: usize| {
            let (session, text) = (
                format!("s{}", line % 1_000),
                SENTENCES[line % SENTENCES.len()],
            );
            serde_json::json!({"session": session, "seq": line, "text": text, "note": ""})
                .to_string()
        };
        let greet = |keys, lines| measure(&project, "greet", keys, (0..lines).map(chat));
        let start = || {
            let began = Instant::now();
            greet("", 1).map(|usage| (began.elapsed(), usage))
        };
        let ((cold, _), (warm, idle)) = (start()?, start()?);
        let each = |keys, lines| {
            anyhow::Ok(greet(keys, lines)?.cpu.saturating_sub(idle.cpu) / lines as u32)
        };
        let call = each("", CALLS)?;
        let instance = each("fresh_instance = true", NEW_INSTANCES)?.saturating_sub(call);
        let sleepers = |calls| measure(&project, "sleep", "", (0..calls).map(|_| "3000".into()));
        let parked =
            sleepers(2 * PARKED_INSTANCES)?.peak_bytes - sleepers(PARKED_INSTANCES)?.peak_bytes;
        println!(
            "| {} | {:.2} MB | {:.1} µs | {:.2} ms | {:.0} KiB | {cold:.2?} | {warm:.2?} |",
            language.name(),
            project.path("plugin.wasm").metadata()?.len() as f64 / 1e6,
            call.as_secs_f64() * 1e6,
            instance.as_secs_f64() * 1e3,
            parked / PARKED_INSTANCES as f64 / 1024.0,
        );
    }
    Ok(())
}

fn measure(
    project: &Project,
    case: &str,
    keys: &str,
    lines: impl Iterator<Item = String>,
) -> Result<Usage> {
    let config = format!(
        "[[pipeline]]\nname = 'p'\ninput = 'in'\noutput = 'out'\nsession = 'none'\n\
         [[pipeline.stage]]\nname = 's'\nplugin = 'plugin.wasm'\n\
         settings = {{ greeting = 'Hello', always = '{case}' }}\n{keys}"
    );
    let lines: Vec<_> = lines.collect();
    fs::write(project.path("bench.toml"), config)?;
    fs::write(project.path("input.jsonl"), lines.join("\n"))?;
    let child = project
        .wasmill()?
        .args(["run", "bench.toml", "--input", "input.jsonl"])
        .env("XDG_CACHE_HOME", project.path(".cache"))
        .stdout(File::create(project.path("output.jsonl"))?)
        .stderr(Stdio::null())
        .spawn()?;
    let usage = wait(child.id());
    let outputs = fs::read_to_string(project.path("output.jsonl"))?
        .matches(r#"{"topic":"out""#)
        .count();
    ensure!(
        outputs == lines.len(),
        "{outputs} of {} records came out",
        lines.len()
    );
    Ok(usage)
}

fn wait(child: u32) -> Usage {
    // SAFETY: `rusage` is plain numbers, and `wait4` writes only to it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::wait4(child.cast_signed(), std::ptr::null_mut(), 0, &raw mut usage);
        usage
    };
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1_000);
    Usage {
        cpu: time(usage.ru_utime) + time(usage.ru_stime),
        peak_bytes: usage.ru_maxrss as f64 * 1024.0,
    }
}
