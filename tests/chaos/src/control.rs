//! The consumer that most teams write first: it commits by itself, and calls the service with no key.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use anyhow::{Result, ensure};
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

use crate::job::client;
use crate::sender::Sender;

/// Runs until it is killed.
pub fn consume(brokers: &str, name: &str, points: &str) -> Result<()> {
    let consumer: BaseConsumer = client(brokers)
        .set("group.id", name)
        .set("auto.offset.reset", "earliest")
        .set("auto.commit.interval.ms", "1000")
        .set("session.timeout.ms", "4000")
        .set("heartbeat.interval.ms", "300")
        .create()?;
    consumer.subscribe(&[&format!("{name}.in")])?;
    let (sender, output) = (Sender::ordinary(client(brokers))?, format!("{name}.out"));
    let mut connection = TcpStream::connect(points)?;
    for message in consumer.iter().flatten() {
        let order: Value = serde_json::from_slice(message.payload().unwrap_or_default())?;
        while post(&connection, &order).is_err() {
            connection = TcpStream::connect(points)?;
        }
        let (key, value) = (
            order["session"].to_string(),
            json!({"order": order, "is_timer": false}).to_string(),
        );
        sender.send(BaseRecord::to(&output).key(&*key).payload(&*value))?;
    }
    Ok(())
}

fn post(mut connection: &TcpStream, order: &Value) -> Result<()> {
    connection.write_all(
        format!(
            "POST /{}/{} HTTP/1.1\r\n\r\n",
            order["session"], order["seq"]
        )
        .as_bytes(),
    )?;
    let mut lines = BufReader::new(connection).lines().map_while(Result::ok);
    ensure!(lines.any(|line| line.is_empty()), "no answer");
    Ok(())
}
