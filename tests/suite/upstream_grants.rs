//! A stage reaches what it is granted and nothing else. Every way out here aims at a second mock,
//! or at another path of the first.

use crate::support::*;

fn each_url(urls: &[impl AsRef<str>]) -> Vec<Record> {
    let request = |url: &str| requesting("a", json!({"url": url}));
    urls.iter().map(|url| request(url.as_ref())).collect()
}

#[track_caller]
fn assert_all_refused(outcome: &Outcome, count: usize) {
    assert!(outcome.outputs.is_empty(), "{:?}", outcome.outputs);
    assert_eq!(outcome.dead_letters.len(), count);
    for letter in &outcome.dead_letters {
        assert_eq!(letter.header("wasmill-attempts"), "1", "{letter:?}");
    }
}

through_both_interfaces!(nothing_is_granted_by_default_and_a_refusal_gives_the_fix);
fn nothing_is_granted_by_default_and_a_refusal_gives_the_fix(interface: Interface) {
    let mock = Mock::ok();
    let config = Config::new(interface()).upstream("billing", "url", mock.url(""));
    let cases = [
        (
            "http://billing/".to_owned(),
            r#"set upstreams = ["billing"] on stage "probe""#,
        ),
        ("http://biling/".into(), "did you mean http://billing/?"),
        ("http://crm/".into(), "add [upstreams.crm] with a url"),
        (mock.url("/"), "put the address in [upstreams.NAME]"),
    ];
    let outcome = run_local(&config, &each_url(&cases.clone().map(|(url, _)| url)));

    assert_all_refused(&outcome, cases.len());
    for (letter, (_, fix)) in outcome.dead_letters.iter().zip(cases) {
        assert_dead_letter(letter, 1, fix);
    }
    assert_eq!(mock.count(), 0);
}

through_both_interfaces!(a_grant_belongs_to_its_stage_alone);
fn a_grant_belongs_to_its_stage_alone(interface: Interface) {
    let (mock, other) = (Mock::ok(), Mock::ok());
    let calling_api = |stage: Stage| stage.always("http.url", "http://api/");
    let second = calling_api(interface()).set("name", "second");
    let config = calling(&mock, calling_api(interface()))
        .then(second.granted("other"))
        .upstream("other", "url", other.url(""));
    let outcome = run_local(&config, &[turn("a", 0)]);

    let fix = r#"set upstreams = ["other", "api"] on stage "second""#;
    assert_dead_letter(only(&outcome.dead_letters), 1, fix);
    assert_eq!((mock.count(), other.count()), (1, 0));
}

through_both_interfaces!(no_url_leads_to_another_host);
fn no_url_leads_to_another_host(interface: Interface) {
    let (mock, other) = (Mock::ok(), Mock::ok());
    let (address, port) = (other.address, other.address.port());
    let urls = [
        format!("http://{address}/"),
        format!("http://localhost:{port}/"),
        format!("http://api:{port}/"),
        format!("http://api@{address}/"),
        format!("http://api:x@{address}/"),
        format!("http://api\\@{address}/"),
        format!("http://{address}#@api/"),
        format!("http://{address}?@api/"),
        format!("http://api//{address}/"),
        format!("http://api/http://{address}/"),
        format!("//{address}/"),
    ];
    // With no path of its own, the upstream's URL ends in its port.
    let config = calling(&mock, interface()).upstream("api", "url", mock.url(""));
    assert_all_refused(&run_local(&config, &each_url(&urls)), urls.len());
    assert_eq!((mock.count(), other.count()), (0, 0));
}

through_both_interfaces!(no_path_climbs_out_of_the_upstreams_url);
fn no_path_climbs_out_of_the_upstreams_url(interface: Interface) {
    let mock = Mock::ok();
    let urls = [
        "/..",
        "/../admin",
        "/a/../../admin",
        "/%2e%2e/admin",
        "/.%2E/admin",
        "/%252e%252e/admin",
        "/..%2fadmin",
        "/..%5cadmin",
        "/..\\admin",
        "/..;/admin",
        "/..%00/admin",
        "/.\t./admin",
        "/%c0%ae%c0%ae/admin",
        "/a HTTP/1.1\r\n\r\nGET /admin",
    ]
    .map(|path| format!("http://api{path}"));
    let outcome = run_local(&calling(&mock, interface()), &each_url(&urls));

    assert_all_refused(&outcome, urls.len());
    let reason = "could lead out of the upstream's URL";
    assert_dead_letter(&outcome.dead_letters[0], 1, reason);
    assert_eq!(mock.count(), 0);
}

through_both_interfaces!(a_redirect_is_a_response_and_is_not_followed);
fn a_redirect_is_a_response_and_is_not_followed(interface: Interface) {
    const STATUSES: [u16; 5] = [301, 302, 303, 307, 308];
    let other = Mock::ok();
    let redirect = |status| Reply::status(status).header("location", &other.url("/"));
    let mock = Mock::scripted(STATUSES.map(redirect));
    let outcome = run_local(&calling(&mock, interface()), &each_url(&["http://api/"; 5]));

    let outputs = outcome.clean_outputs().iter();
    let statuses: Vec<_> = outputs.map(|o| o.json()["status"].clone()).collect();
    assert_eq!(statuses, STATUSES);
    assert_eq!((mock.count(), other.count()), (5, 0));
}

through_both_interfaces!(no_header_reroutes_a_request_or_displaces_a_configured_one);
fn no_header_reroutes_a_request_or_displaces_a_configured_one(interface: Interface) {
    let (mock, other) = (Mock::ok(), Mock::ok());
    let elsewhere = other.address.to_string();
    let headers = json!([
        ["Host", elsewhere],
        ["X-Forwarded-Host", elsewhere],
        ["x_forwarded_host", elsewhere],
        ["Forwarded", format!("host={elsewhere}")],
        ["X-Original-URL", "/admin"],
        ["X-HTTP-Method-Override", "TRACE"],
        ["Proxy-Authorization", "Basic eDp5"],
        ["Connection", "x-tenant"],
        ["X-Tenant", "theirs"],
        ["x_tenant", "theirs"],
        ["x-own", "kept"],
    ]);
    let config = calling(&mock, interface()).upstream("api", "headers.x-tenant", "ours");
    let request = json!({"url": "http://api/", "headers": headers});
    run_local(&config, &[requesting("a", request)]).clean_outputs();

    let requests = mock.requests();
    let sent = only(&requests);
    let mut names: Vec<_> = sent.headers.keys().map(|name| name.as_str()).collect();
    names.sort_unstable();
    assert_eq!(names, ["host", "user-agent", "x-own", "x-tenant"]);
    assert_eq!(sent.header("host"), mock.address.to_string());
    assert_eq!(sent.header("x-tenant"), "ours");
    assert_eq!(other.count(), 0);
}

through_both_interfaces!(tunnels_upgrades_traces_and_split_headers_are_refused);
fn tunnels_upgrades_traces_and_split_headers_are_refused(interface: Interface) {
    let mock = Mock::ok();
    let records = [
        json!({"url": "http://api/", "method": "CONNECT"}),
        json!({"url": "http://api/", "method": "trace"}),
        json!({"url": "http://api/", "method": "GET /admin"}),
        json!({"url": "http://api/", "headers": [["upgrade", "websocket"]]}),
        json!({"url": "http://api/", "headers": [["x-a", "1\r\nx-b: 2"]]}),
    ]
    .map(|request| requesting("a", request));
    let outcome = run_local(&calling(&mock, interface()), &records);

    assert_all_refused(&outcome, records.len());
    assert_eq!(mock.count(), 0);
}

through_both_interfaces!(a_body_has_one_length_so_it_cannot_pass_for_a_second_request);
fn a_body_has_one_length_so_it_cannot_pass_for_a_second_request(interface: Interface) {
    let mock = Mock::ok();
    let body = "0\r\n\r\nGET /admin HTTP/1.1\r\n\r\n";
    let length = body.len().to_string();
    let headers = json!([["content-length", length], ["transfer-encoding", "chunked"]]);
    let request = json!({"method": "POST", "url": "http://api/", "headers": headers, "body": body});
    run_local(&calling(&mock, interface()), &[requesting("a", request)]).clean_outputs();

    let requests = mock.requests();
    let sent = only(&requests);
    assert_eq!(sent.header("content-length"), length);
    assert_eq!(sent.header("transfer-encoding"), "");
    assert_eq!(sent.body, body);
}
