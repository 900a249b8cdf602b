//! `wasmill doctor`.

use std::io::{self, Write};

use anyhow::ensure;

use super::{logging, operations};
use crate::config::Config;
use crate::ingest;
use crate::tools::doctor::acls::{self, Grant};
use crate::tools::doctor::{Doctor, Grade};

pub async fn doctor(arguments: &operations::Doctor, config: &Config) -> anyhow::Result<()> {
    super::require_work(&arguments.common, config)?;
    let mut failures = 0;
    let mut doctor = Doctor(|grade, finding: String| {
        failures += usize::from(grade == Grade::Bad);
        let label = match grade {
            Grade::Good => "ok",
            Grade::Risky => "warn",
            Grade::Bad => "FAIL",
        };
        print(&format!(
            "{label:<5} {}",
            finding.replace("\n  ", "\n      ")
        ));
    });
    doctor.examine(config).await;
    if let Some(outbox) = &config.outbox {
        match ingest::outbox::check_table(outbox).await {
            Ok(()) => doctor.0(
                Grade::Good,
                format!("PostgreSQL has the table {}", outbox.table),
            ),
            Err(error) => doctor.0(Grade::Bad, format!("{error:#}")),
        }
    }

    print("\nTopics:");
    for pipeline in &config.pipelines {
        let outputs: Vec<_> = pipeline.output_topics().into_iter().collect();
        let own = [
            pipeline.dead_letter_topic(),
            pipeline.state_topic(),
            pipeline.redrive_topic(),
        ];
        print(&format!(
            "  {} reads {}, writes [{}], and makes the compacted [{}]",
            pipeline.name,
            pipeline.input,
            outputs.join(", "),
            own.join(", ")
        ));
    }
    if let Some(outbox) = &config.outbox {
        print(&format!(
            "  the outbox makes the compacted [{}]",
            outbox.own_topic()
        ));
    }
    print("\nACLs, if the cluster has them. Add your own --bootstrap-server and --command-config:");
    let username = config
        .kafka
        .client
        .iter()
        .find(|property| property.name == "sasl.username");
    let principal = arguments
        .principal
        .clone()
        .unwrap_or_else(|| format!("User:{}", username.map_or("NAME", |name| &name.value)));
    for grant in acls::needed(config) {
        print(&command(&grant, &principal));
    }
    ensure!(failures == 0, "{failures} check(s) failed");
    Ok(())
}

/// For a shell. Only the principal can hold a character that is special there.
fn command(
    Grant {
        operations,
        kind,
        names,
        is_prefix,
    }: &Grant,
    principal: &str,
) -> String {
    let operations = operations
        .iter()
        .map(|operation| format!(" --operation {operation}"));
    let resources = names.iter().map(|name| format!(" --{kind} {name}"));
    let pattern = is_prefix.then(|| " --resource-pattern-type prefixed".to_owned());
    let rest: String = operations.chain(resources).chain(pattern).collect();
    format!(
        "  kafka-acls --add --allow-principal '{}'{rest}",
        principal.replace('\'', r"'\''")
    )
}

/// A closed pipe is ignored, so that the exit code still gives the verdict.
fn print(line: &str) {
    drop(writeln!(io::stdout(), "{}", logging::redact(line)));
}
