// @ts-check
// One pipeline's panel: its graph, its lag, its stuck sessions and its dead letters.

import { amount, duration, make, plot, table } from "./dom.js";

/** @import { Ask, DeadLetters, Pipeline, Session, Stage, Status } from "./api.d.ts" */

/** Readings that a plot spans. */
const PLOTTED = 60;
/** Listing dead letters reads their whole topic, so new ones bring that on no more often. */
const RELIST_MS = 5000;

export class Panel {
  /** @type {{ timeMs: number, pipeline: Pipeline }[]} */
  #readings = [];
  #listed = { key: "", atMs: -Infinity };
  #ask;
  #name;
  #graph = make("div");
  #sessions = make("div", { className: "sessions" });
  #letters = make("div", { className: "dead-letters" });
  #notice = make("span", { className: "faint", role: "status" });

  /**
   * @param {string} name
   * @param {Ask} ask
   */
  constructor(name, ask) {
    this.#name = name;
    this.#ask = ask;
    const refresh = make("button", { onclick: () => this.#list() }, "Refresh");
    const all = make("button", { onclick: () => this.#redriveAll() }, "Redrive all");
    this.element = make(
      "section",
      { ariaLabel: name },
      this.#graph,
      make("h3", {}, "Stuck sessions"),
      this.#sessions,
      make("h3", {}, "Dead letters", refresh, all, this.#notice),
      this.#letters,
    );
  }

  /**
   * @param {Pipeline} pipeline
   * @param {Status} status
   * @param {boolean} isSearch
   */
  show(pipeline, status, isSearch) {
    this.#readings = [...this.#readings.slice(-PLOTTED), { timeMs: status.time_ms, pipeline }];
    const oldest = duration(pipeline.oldest_unfinished_ms / 1000);
    const summary = ` ${amount(pipeline.totals.committed)} committed · ${amount(pipeline.in_flight)} in flight · oldest unfinished ${oldest}`;
    const scrolled = this.#graph.querySelector(".graph")?.scrollLeft ?? 0;
    const graph = this.#drawGraph(pipeline, status);
    this.#graph.replaceChildren(
      make("h2", {}, pipeline.name, make("small", { className: "faint" }, summary)),
      graph,
      make("h3", {}, "Lag by partition"),
      lagBars(pipeline),
    );
    graph.scrollLeft = scrolled;

    // Redrawing would take away what someone is copying.
    if (!(getSelection()?.toString() && getSelection()?.containsNode(this.#sessions, true))) {
      const headings = ["Session", "Partition", "Stage", "Attempt", "State", "For", "Next retry", "Queued", "Last error"];
      const none = isSearch ? "That session has nothing under way in this process." : "None.";
      this.#sessions.replaceChildren(table(headings, pipeline.sessions.map(sessionRow), none));
    }

    const key = `${pipeline.totals.dead_letters} ${pipeline.totals.redriven}`;
    if (key !== this.#listed.key && performance.now() > this.#listed.atMs + RELIST_MS) {
      this.#listed.key = key;
      void this.#list();
    }
  }

  /**
   * Over the last few readings.
   * @param {(pipeline: Pipeline) => number | undefined} total
   */
  #rate(total) {
    const [then, now] = [this.#readings.at(-4) ?? this.#readings[0], this.#readings.at(-1)];
    if (!then || !now || then === now) return 0;
    const growth = (total(now.pipeline) ?? 0) - (total(then.pipeline) ?? 0);
    return Math.max((1000 * growth) / (now.timeMs - then.timeMs), 0);
  }

  /**
   * @param {Pipeline} pipeline
   * @param {Status} status
   */
  #drawGraph(pipeline, status) {
    const topic = (/** @type {string} */ name) => make("div", { className: "node topic" }, name);
    const edge = (/** @type {number} */ rate) => make("div", { className: "edge" }, `${amount(rate)}/s`);
    const stages = pipeline.stages.flatMap((stage) => {
      const finished = this.#rate((then) => {
        const known = stageOf(then, stage.name);
        return known && known.calls.success + known.dead_letters;
      });
      return [edge(finished), this.#drawStage(stage, status)];
    });
    const output = pipeline.output ? [edge(this.#rate((then) => then.totals.written)), topic(pipeline.output)] : [];
    return make("div", { className: "graph" }, topic(pipeline.input), ...stages, ...output);
  }

  /**
   * @param {Stage} stage
   * @param {Status} status
   */
  #drawStage({ name, routes, upstreams, canary }, { bounds_s, breakers }) {
    const counts = this.#readings.map(({ pipeline }) => stageOf(pipeline, name)?.latency.counts ?? []);
    const growth = counts.slice(1).map((now, at) => now.map((count, bucket) => count - (counts[at]?.[bucket] ?? 0)));
    const [median = [], slow = []] = [0.5, 0.99].map((share) => growth.map((each) => quantile(each, share, bounds_s)));
    const failures = this.#rate((then) => {
      const calls = stageOf(then, name)?.calls;
      return calls && calls.transient + calls.permanent + calls.crash;
    });
    const line = (/** @type {string} */ className, /** @type {string} */ text) => make("div", { className }, text);
    return make(
      "div",
      { className: "node stage" },
      make("strong", {}, name),
      plot({ slow, median }, PLOTTED),
      line("median", `p50 ≤ ${duration(median.findLast(Boolean))}`),
      line("slow", `p99 ≤ ${duration(slow.findLast(Boolean))}`),
      line(failures ? "bad" : "faint", `${amount(failures)} failures/s`),
      ...upstreams.map((upstream) => (breakers[upstream] ? line("bad", `${upstream} is down`) : line("faint", `calls ${upstream}`))),
      ...Object.values(routes).map((topic) => line("faint", `↳ ${topic}`)),
      canary ? line("faint", canary.is_withdrawn ? "canary withdrawn" : `canary on ${canary.percent}%`) : "",
    );
  }

  async #list() {
    this.#listed.atMs = Infinity;
    try {
      /** @type {DeadLetters} */
      const { count, letters } = await this.#ask(`api/dead-letters?${new URLSearchParams({ pipeline: this.#name })}`);
      const rows = letters.map(({ id, time_ms, stage, session, error, value }) => [
        new Date(time_ms).toLocaleString(),
        stage,
        session ?? "–",
        make("pre", { className: "bad" }, error),
        make("pre", {}, value ?? "(null)"),
        make("button", { onclick: () => this.#redrive({ ids: [id] }), title: id }, "Redrive"),
      ]);
      const more = count > letters.length ? `The latest ${letters.length} of ${count}; wasmill dlq list has all.` : "";
      const headings = ["When", "Stage", "Session", "Error", "Value", ""];
      this.#letters.replaceChildren(table(headings, rows, "None."), make("p", { className: "faint" }, more));
    } catch (error) {
      this.#notice.textContent = String(error);
    }
    this.#listed.atMs = performance.now();
  }

  async #redriveAll() {
    if (confirm(`Run every dead letter of ${this.#name} again?`)) await this.#redrive({ all: true });
  }

  /** @param {{ ids: string[] } | { all: true }} which */
  async #redrive(which) {
    this.#notice.textContent = "Redriving…";
    try {
      /** @type {{ count: number }} */
      const { count } = await this.#ask("api/redrive", { pipeline: this.#name, ...which });
      this.#notice.textContent = `${count} sent back to the pipeline.`;
      await this.#list();
    } catch (error) {
      this.#notice.textContent = String(error);
    }
  }
}

/**
 * @param {Pipeline} pipeline
 * @param {string} name
 */
function stageOf(pipeline, name) {
  return pipeline.stages.find((stage) => stage.name === name);
}

/**
 * The bound that this share of the calls stayed within, or null if there were none.
 * @param {number[]} counts
 * @param {number} share
 * @param {number[]} bounds
 */
function quantile(counts, share, bounds) {
  let left = share * counts.reduce((sum, count) => sum + count, 0);
  if (left <= 0) return null;
  return bounds[counts.findIndex((count) => (left -= count) <= 0)] ?? bounds.at(-1) ?? null;
}

/** @param {Pipeline} pipeline */
function lagBars({ partitions }) {
  if (partitions.length === 0) return make("p", { className: "faint" }, "This process has no partition.");
  const max = Math.max(...partitions.map(({ lag }) => lag ?? 0), 100);
  const bars = partitions.map(({ partition, lag, is_paused }) =>
    make(
      "div",
      {},
      make("span", { className: "faint" }, String(partition)),
      make("progress", { max, value: lag ?? 0, ariaLabel: `Lag of partition ${partition}` }),
      make("span", { className: is_paused ? "bad" : "" }, `${lag === null ? "?" : amount(lag)}${is_paused ? " paused" : ""}`),
    ),
  );
  return make("div", { className: "lag" }, ...bars);
}

/** @param {Session} session */
function sessionRow({ session, partition, stage, attempt, doing, waited_ms, next_retry_in_ms, queued, last_error }) {
  const time = (/** @type {number | null} */ ms) => duration(ms === null ? null : ms / 1000);
  return [
    session ?? "(no key)",
    String(partition),
    stage ?? "–",
    attempt ? String(attempt) : "–",
    doing,
    time(waited_ms),
    time(next_retry_in_ms),
    String(queued),
    make("pre", { className: "bad" }, last_error ?? ""),
  ];
}
