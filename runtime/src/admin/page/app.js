// @ts-check
// Asks the server for its status once a second, and keeps a panel for each pipeline.

import { make } from "./dom.js";
import { Panel } from "./pipeline.js";

const INTERVAL_MS = 1000;

const byId = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @type {Map<string, Panel>} */
const panels = new Map();

/** @type {import("./api.d.ts").Ask} */
async function ask(path, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, {
    headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  });
  byId("login").hidden = response.status !== 401;
  if (response.status === 401) throw new Error(token ? "That token is wrong." : "This server needs its token.");
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * @param {string} verdict
 * @param {string[]} problems
 */
function showHealth(verdict, problems) {
  byId("health").textContent = verdict;
  byId("health").className = `badge ${problems.length ? "bad" : "good"}`;
  byId("problems").replaceChildren(...problems.map((problem) => make("li", {}, problem)));
}

async function refresh() {
  const session = byId("session").value;
  /** @type {import("./api.d.ts").Status} */
  const status = await ask(session ? `api/status?${new URLSearchParams({ session })}` : "api/status");
  showHealth(status.problems.length ? "needs attention" : "healthy", status.problems);
  for (const [name, panel] of panels) {
    if (status.pipelines.some((pipeline) => pipeline.name === name)) continue;
    panel.element.remove();
    panels.delete(name);
  }
  for (const pipeline of status.pipelines) {
    const panel = panels.get(pipeline.name) ?? new Panel(pipeline.name, ask);
    if (!panels.has(pipeline.name)) byId("pipelines").append(panel.element);
    panels.set(pipeline.name, panel);
    panel.show(pipeline, status, session !== "");
  }
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
});

for (;;) {
  const failure = await refresh().catch((/** @type {Error} */ error) => error);
  document.body.classList.toggle("stale", Boolean(failure));
  if (failure) showHealth("not connected", [failure.message]);
  await new Promise((wake) => setTimeout(wake, INTERVAL_MS));
}
