//! `wasmill send`.

use anyhow::{Context, anyhow};
use indicatif::{ProgressBar, ProgressStyle};

use super::arguments::Send;
use super::input::Input;
use crate::config::Config;
use crate::topics::kafka::{self, Cluster, Publisher};
use crate::topics::{Destination, Shape};

pub async fn send(arguments: Send, config: &Config) -> anyhow::Result<()> {
    let Send {
        topic,
        file,
        lines,
        create_topics,
        ..
    } = arguments;
    let mut input = Input::open(
        &file,
        lines,
        config
            .pipelines
            .iter()
            .find(|pipeline| pipeline.input == topic),
    )?;
    let cluster = Cluster::connect(&config.kafka)?;
    let destination = Destination {
        rules: kafka::prepare_topic(&cluster, &topic, create_topics).await?,
        name: topic,
    };
    let mut publisher = Publisher::new(&cluster, &destination)?;

    let progress = ProgressBar::no_length().with_style(ProgressStyle::with_template(
        "{human_pos} records sent, {per_sec}",
    )?);
    let fed = feed(&mut input, &destination, &mut publisher, &progress);
    // The lines before a bad one are still delivered, so that the sender knows where to go on.
    let delivered = publisher.finish();
    progress.finish_and_clear();
    let (count, topic) = (delivered?, &destination.name);
    tracing::info!("Kafka has acknowledged {count} records in {topic}");
    fed
}

fn feed(
    input: &mut Input,
    destination: &Destination,
    publisher: &mut Publisher,
    progress: &ProgressBar,
) -> anyhow::Result<()> {
    // A bar that redrew by itself would write over lines as they are typed.
    const REDRAW_EVERY: u64 = 4_096;
    let mut count = 0;
    while let Some(message) = input.next_message()? {
        destination
            .check(Shape::of(&message))
            .map_err(|why| anyhow!("the record {why}"))
            .with_context(|| input.place())?;
        publisher.send(&message)?;
        count += 1;
        if count % REDRAW_EVERY == 0 {
            progress.set_position(count);
        }
    }
    Ok(())
}
