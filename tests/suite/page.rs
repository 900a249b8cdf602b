//! The web page, in headless Chromium.

use std::process::{Command, Stdio};

use wasmill_cluster::Process;

use crate::support::*;

const TOKEN: &str = "0123456789abcdef-token";
const MARKUP: &str = "<img src=x onerror=document.title='hacked'><b>bold</b>";

/// A WebDriver session.
struct Browser {
    address: String,
    session: String,
    _driver: Process,
}

impl Browser {
    fn open(url: &str) -> Self {
        let address = closed_address();
        let port = format!("--port={}", address.rsplit(':').next().unwrap());
        let driver =
            Process::spawn(Command::new("chromedriver").arg(port).stdout(Stdio::null())).unwrap();
        wait_for("chromedriver", || std::net::TcpStream::connect(&address));

        let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
        let is_root =
            std::os::unix::fs::MetadataExt::uid(&std::fs::metadata("/proc/self").unwrap()) == 0;
        let args: Vec<_> = quiet
            .split(' ')
            .chain(is_root.then_some("--no-sandbox"))
            .collect();
        let wanted = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "SEVERE"}}}});
        let session =
            ask(&address, "POST /session", &[], &wanted.to_string()).json()["value"]["sessionId"]
                .take();
        let browser = Self {
            address,
            session: session.as_str().unwrap().into(),
            _driver: driver,
        };
        browser.post("url", json!({"url": url}));
        browser
    }

    #[track_caller]
    fn post(&self, command: &str, body: Value) -> Value {
        ask(
            &self.address,
            &format!("POST /session/{}/{command}", self.session),
            &[],
            &body.to_string(),
        )
        .json()["value"]
            .take()
    }

    fn evaluate(&self, expression: &str) -> Value {
        self.post(
            "execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    #[track_caller]
    fn wait_for_text(&self, selector: &str, text: &str) {
        wait_for(text, || {
            let shown = self.evaluate(&format!(
                "document.querySelector('{selector}')?.innerText ?? ''"
            ));
            shown
                .as_str()
                .unwrap()
                .contains(text)
                .then_some(())
                .ok_or(shown)
        });
    }

    /// Clicks the element, or types into it.
    #[track_caller]
    fn act(&self, selector: &str, action: &str, text: &str) {
        let found = self.post(
            "element",
            json!({"using": "css selector", "value": selector}),
        );
        let element = found
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap()
            .as_str()
            .unwrap();
        self.post(
            &format!("element/{element}/{action}"),
            json!({"text": text}),
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Killing the driver would leave Chromium behind.
        ask(
            &self.address,
            &format!("DELETE /session/{}", self.session),
            &[],
            "",
        );
    }
}

#[test]
#[ignore = "needs Kafka and chromedriver: run `cargo xtask test`"]
fn it_shows_the_pipeline_and_payloads_as_text_and_redrives() {
    let job = Job::new(2);
    let config = |stage: Stage| {
        Config::new(stamp())
            .then(stage.back_off("1h", "1h"))
            .top("admin.token", TOKEN)
    };
    let mill = job.start_with_admin(&config(
        probe().set("settings.hold", true).set("retry.attempts", 1),
    ));
    job.send([turn(MARKUP, 0).ordering(json!({"hold": "fail"}))]);
    job.wait_until_caught_up(&mill);
    mill.applies(
        "wasmill.toml",
        config(probe()).text(&job.group, &job.kafka.bootstrap),
    );
    job.send([
        turn("stuck", 0)
            .ordering(json!({"transient": MARKUP, "after_ms": 3_600_000}))
            .on(1),
        turn("stuck", 1).on(1),
    ]);

    let browser = Browser::open(&format!("http://{}/", mill.admin()));
    browser.wait_for_text("#problems", "needs its token");
    browser.act("#token", "value", TOKEN);
    browser.act("#login button", "click", "");
    browser.wait_for_text("#health", "healthy");
    for node in [&job.input, "stamp", "probe", &job.output] {
        browser.wait_for_text(".graph", node);
    }
    browser.wait_for_text(".sessions", "waits to be retried");
    browser.wait_for_text(".sessions", MARKUP);
    browser.wait_for_text(".dead-letters", MARKUP);
    browser.wait_for_text(".lag div:last-child", "2");
    assert_eq!(
        browser.evaluate("[document.title, document.querySelectorAll('img, b').length]"),
        json!(["wasmill", 0])
    );

    browser.act(".dead-letters button", "click", "");
    browser.wait_for_text("section", "1 sent back");
    browser.wait_for_text(".dead-letters", "None.");
    job.wait_for_outputs(&mill, 1);
    wait_until("a plot", || {
        browser
            .evaluate("[...document.querySelectorAll('path')].some(path => path.getAttribute('d'))")
            == true
    });

    browser.act("#session", "value", "nobody");
    browser.wait_for_text(".sessions", "nothing under way");
    let foreign = "performance.getEntriesByType('resource').filter(each => !each.name.startsWith(location.origin)).length";
    assert_eq!(browser.evaluate(foreign), 0);
    let log = browser.post("se/log", json!({"type": "browser"}));
    assert!(
        log.as_array()
            .unwrap()
            .iter()
            .all(|line| line["message"].as_str().unwrap().contains("401")),
        "{log}"
    );

    mill.kill();
    browser.wait_for_text("#health", "not connected");
}
