// The conformance guest. ../suite.toml says what each case must do.

import {
  type Message,
  Output,
  type Outputs,
  Permanent,
  type Timer,
  Transient,
  cache,
  http,
  log,
  stage,
  state,
  timers,
} from "wasmill";
import { parse } from "yaml";

function count(message: Message): void {
  const clicks = state.update<number>("clicks", (clicks = 0) => clicks + 1);
  timers.set("idle", 10 * 60_000, clicks);
  if (message.text() === "spam") throw new Permanent("spam does not count");
}

function onTimer(timer: Timer): Output {
  return Output.json({ [timer.name]: timer.json(), clicks: state.take("clicks") });
}

function post(message: Message): Output {
  const headers = { "idempotency-key": message.id };
  const response = http.post("http://api/orders", { json: message.json(), headers });
  return Output.json(response.json());
}

async function fetched(message: Message): Promise<Output> {
  const request = { method: "POST", body: message.text() };
  const response = await http.check(fetch("http://api/orders", request));
  return Output.bytes(await response.text());
}

const decoder = new TextDecoder();
const decoded = (bytes: Uint8Array | null) => bytes && decoder.decode(bytes);
const minutesWaited = (message: Message) =>
  Output.json(Math.floor((Date.now() - message.timestampMs) / 60_000));
let calls = 0;

const cases: Record<string, (message: Message) => Outputs | Promise<Outputs>> = {
  count,
  post,
  fetched,
  keep: () => Output.keep(),
  drop: () => null,
  copy: ({ value }) => (value ? Output.bytes(value) : Output.null()),
  text: (message) => Output.bytes(message.text()),
  random: () => Output.json(Math.random()),
  split: (message) => message.json<string[]>().map((item) => Output.bytes(item)),
  unwrapped: (message) => message.json(),
  library: (message) => Output.json(parse(message.text())),
  ungranted: async () => Output.json((await fetch("http://other/")).status),
  describe(message) {
    const { origin } = message;
    return Output.json({
      id: message.id,
      session: decoded(message.session),
      key: decoded(message.key),
      headers: message.headers.map(([name]) => name),
      trace: decoded(message.header("trace")),
      timestamp_ms: message.timestampMs,
      attempt: message.attempt,
      origin: origin && `${origin.topic}/${origin.partition}/${origin.offset}`,
    });
  },
  shape: () => [
    Output.bytes("a", { key: "other" }),
    Output.null({ key: null }),
    Output.keep({ setHeaders: { trace: "new" } }),
    Output.keep({
      headers: [
        ["twice", "1"],
        ["twice", null],
      ],
    }),
    Output.keep({ timestampMs: 1893456000123 }),
    Output.keep({ route: "side" }),
  ],
  flaky(message) {
    if (message.attempt < Number(message.text())) throw new Transient("not yet");
    return Output.json(message.attempt);
  },
  later(message) {
    if (message.attempt === 1) throw new Transient("come back later", { afterMs: 3_600_000 });
    return minutesWaited(message);
  },
  explode() {
    throw new RangeError("boom");
  },
  store(message) {
    state.setBytes("blob", message.value ?? "");
    const blob = state.getBytes("blob");
    return blob ? Output.bytes(blob) : Output.null();
  },
  forget() {
    state.delete("clicks");
    timers.cancel("idle");
    return Output.json(state.names());
  },
  put(message) {
    const response = http.request("PUT", "http://api/blob", { body: message.value ?? "" });
    return Output.bytes(response.body, { setHeaders: { kind: response.header("X-Kind") } });
  },
  get(message) {
    http.get(message.text());
    return minutesWaited(message);
  },
  unchecked(message) {
    const response = http.get(message.text(), { check: false });
    return Output.json(response.status === 404 ? 404 : response.check([409]).status);
  },
  speak(message) {
    for (const write of [log.debug, log.info, log.warn, log.error]) write(message.text());
    console.log("printed");
  },
  async sleep(message) {
    await new Promise((wake) => setTimeout(wake, Number(message.text())));
    return Output.keep();
  },
  churn(message) {
    state.setBytes("blob", message.value ?? "");
    return Output.bytes(state.getBytes("blob") ?? "", { setHeaders: { trace: `${++calls}` } });
  },
};

export default stage({
  init({ greeting, always, ...others }) {
    const [unknown] = Object.keys(others);
    if (unknown !== undefined) throw new Permanent(`unknown setting ${unknown}`);
    if (typeof greeting !== "string") throw new Permanent("greeting must be a string");
    let model = "cached";
    const shared = cache.getOrBuild("model", () => {
      model = "built";
      return greeting;
    });
    return { greeting, always: always as string | undefined, model: `${model} ${decoded(shared)}` };
  },
  handle(message, settings) {
    const name = settings.always ?? decoded(message.header("do"));
    if (name === "greet") {
      const chat = message.json<{ session: string; text: string }>();
      chat.text = `${settings.greeting}, ${chat.session}!`;
      return Output.json(chat);
    }
    return name === "model" ? Output.bytes(settings.model) : cases[name!]!(message);
  },
  onTimer,
});
