// @ts-check
// Builds elements. Strings become text nodes, so nothing from a record is ever read as markup.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 * @param {string} whenEmpty
 */
export function table(headings, rows, whenEmpty) {
  if (rows.length === 0) return make("p", { className: "faint" }, whenEmpty);
  const head = make("tr", {}, ...headings.map((heading) => make("th", {}, heading)));
  const body = rows.map((row) => make("tr", {}, ...row.map((cell) => make("td", {}, cell))));
  return make("table", {}, make("thead", {}, head), make("tbody", {}, ...body));
}

/**
 * Lines on one logarithmic scale, the newest point at the right. A null is a gap.
 * @param {Record<string, (number | null)[]>} lines by class name
 * @param {number} width in points
 */
export function plot(lines, width) {
  const svgElement = (/** @type {string} */ tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag);
  const known = Object.values(lines).flatMap((line) => line.filter((value) => value !== null));
  const [low, high] = [Math.min(...known) / 2, Math.max(...known) * 2];
  const svg = svgElement("svg");
  svg.setAttribute("viewBox", `0 0 ${width} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  for (const [name, line] of Object.entries(lines)) {
    const steps = line.map((value, at) => {
      if (value === null) return "";
      const point = `${width - line.length + at},${Math.log(high / value) / Math.log(high / low)}`;
      return `${line[at - 1] ? "L" : "M"}${point}h1`;
    });
    const path = svg.appendChild(svgElement("path"));
    path.setAttribute("class", name);
    path.setAttribute("d", steps.join(""));
  }
  return svg;
}

/** @param {number | null | undefined} seconds */
export function duration(seconds) {
  if (seconds === null || seconds === undefined) return "–";
  /** @type {[string, number][]} */
  const units = [["h", 3600], ["min", 60], ["s", 1], ["ms", 1e-3]];
  const [unit, size] = units.find(([, size]) => seconds >= size) ?? ["µs", 1e-6];
  return seconds === 0 ? "0 s" : `${Number((seconds / size).toPrecision(3))} ${unit}`;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} count */
export const amount = (count) => compact.format(count);
