//! A step's `mock` table: what each upstream replies.

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, StatusCode};

use super::{Answer, Reply, Scope, check_known, content, items, number, text};
use crate::config::field::Field;
use crate::config::is_hop_by_hop;
use crate::config::quantity::TICK;
use crate::config::table::Table;

pub fn read_all(table: &mut Table<'_>, scope: &Scope<'_>) -> Vec<(String, Vec<Reply>)> {
    let mocks = table.optional("mock").map(|field| field.entries());
    let mut all = Vec::new();
    for mock in mocks.unwrap_or_default() {
        check_known(mock, mock.key, "upstream", scope.upstreams.iter().copied());
        if mock.items().is_some_and(|items| items.is_empty()) {
            mock.report(
                "the list of replies is empty",
                "add one, such as { status = 200 }",
            );
        }
        let key = format!("mock.{}", mock.label());
        let read = |item| table.inner(&key, item, "a table", |table| reply(table, scope))?;
        all.push((
            mock.key.to_owned(),
            items(mock).into_iter().filter_map(read).collect(),
        ));
    }
    all
}

fn reply(table: &mut Table<'_>, scope: &Scope<'_>) -> Option<Reply> {
    let [status, headers, body, delay, fail, method, path] = [
        "status", "headers", "body", "delay", "fail", "method", "path",
    ]
    .map(|key| table.optional(key));
    let response = Answer::Response {
        status: status.and_then(read_status).unwrap_or_default(),
        headers: headers
            .map(|field| read_headers(table, field, scope))
            .unwrap_or_default(),
        body: body
            .and_then(|field| content::some_bytes(table, field, scope))
            .unwrap_or_default()
            .into(),
    };
    let reply = Reply {
        method: method.and_then(read_method),
        path: path.and_then(read_path),
        delay: delay
            .and_then(|field| field.duration(TICK))
            .map_or_else(Default::default, |delay| delay.value),
        answer: fail.map_or(Some(response), read_failure)?,
    };
    let (idle, why) = match reply.answer {
        Answer::Response { .. } => return Some(reply),
        Answer::Reset => (vec![status, headers, body], "a reset has no response"),
        Answer::Refused => (
            vec![status, headers, body, delay, method, path],
            "a connection is refused at once, before any request",
        ),
    };
    for field in idle.into_iter().flatten() {
        field.report_key(
            format!("{} means nothing here: {why}", field.key),
            "remove it",
        );
    }
    Some(reply)
}

fn read_failure(field: Field<'_>) -> Option<Answer> {
    let answer = field.parse(r#"write "refused" or "reset""#, |text| match text {
        "refused" => Ok(Answer::Refused),
        "reset" => Ok(Answer::Reset),
        _ => Err("not a way for a connection to fail".to_owned()),
    })?;
    Some(answer.value)
}

fn read_status(field: Field<'_>) -> Option<StatusCode> {
    let code = u16::try_from(number(field)?)
        .ok()
        .filter(|code| (200..600).contains(code));
    if code.is_none() {
        field.report(
            "this is not the status of a response",
            "write one from 200 to 599",
        );
    }
    StatusCode::from_u16(code?).ok()
}

fn read_method(field: Field<'_>) -> Option<String> {
    let method = field.parse(r#"write one such as "POST""#, |text| {
        Method::try_from(text).map_err(|_| "not a method".to_owned())
    })?;
    Some(method.value.to_string())
}

fn read_path(field: Field<'_>) -> Option<String> {
    let path = text(field)?;
    if !path.starts_with('/') {
        let help = r#"write what follows the upstream's name, such as "/users?id=7""#;
        field.report("the path does not begin with /", help);
    }
    Some(path.to_owned())
}

fn read_headers<'a>(table: &Table<'a>, field: Field<'a>, scope: &Scope<'_>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (name, value) in content::entries(table, field, scope, content::some_bytes) {
        let refuse = |why: &str, help: &str| {
            field.report(
                format!("the header \"{}\" {why}", name.escape_ascii()),
                help,
            );
        };
        match (
            HeaderName::from_bytes(&name),
            HeaderValue::from_bytes(&value),
        ) {
            (Ok(name), _) if is_hop_by_hop(name.as_str()) || name == header::CONTENT_LENGTH => {
                refuse("is the mock's to set", "remove it");
            }
            (Ok(name), Ok(value)) => {
                if headers.try_append(name, value).is_err() {
                    refuse("is one too many", "remove it");
                }
            }
            _ => refuse(
                "is not valid in HTTP",
                "give it a plain name, and one line of text",
            ),
        }
    }
    headers
}
