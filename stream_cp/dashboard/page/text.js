// Figures as words, and nodes that hold them. A string only ever becomes a text node, never markup.

const UNKNOWN = "–";
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [0.001, "ms"]];
const compactly = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const percent = (share, digits = 1) => (share == null ? UNKNOWN : `${(100 * share).toFixed(digits)}%`);
export const fixed = (value) => (value == null ? UNKNOWN : value.toFixed(2));
export const compact = (value) => (value == null ? UNKNOWN : compactly.format(value));
// In a label's own units, of whatever size.
export const amount = (value) => (value == null ? UNKNOWN : value.toLocaleString("en", Math.abs(value) < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 }));
export const count = (value) => (value ?? 0).toLocaleString("en");

// What the size of an answer is called, and how it is written.
export const sizes = (status) => (status?.task === "regression"
  ? { widths: true, title: "Width", unit: "in the label's units", format: amount }
  : { widths: false, title: "Set size", unit: "classes in a set", format: fixed });

export function duration(seconds) {
  if (seconds == null) return UNKNOWN;
  const [size, unit] = UNITS.find(([size]) => seconds >= size) ?? UNITS.at(-1);
  return `${+(seconds / size).toFixed(seconds < 10 * size ? 1 : 0)} ${unit}`;
}

export function clock(time, { day = false, seconds = true } = {}) {
  if (time == null) return UNKNOWN;
  const options = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  if (day) Object.assign(options, { month: "short", day: "numeric" });
  else if (seconds) options.second = "2-digit";
  return new Date(1000 * time).toLocaleString("en", options);
}

// The time of day, with the date if that is not the same as at `now`.
export const when = (time, now) =>
  clock(time, { day: new Date(1000 * time).toDateString() !== new Date(1000 * now).toDateString() });

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const find = (selector) => document.querySelector(selector);

// Only a change is written, so that text can be selected and a screen reader does not repeat it every second.
export function write(selector, text) {
  if (find(selector).textContent !== text) find(selector).textContent = text;
}

// The same for nodes. `make` is called only if `data` differs from what the node last showed.
const shown = new Map();
export function fill(selector, data, make) {
  const listing = JSON.stringify(data);
  if (shown.get(selector) !== listing) find(selector).replaceChildren(...make(data));
  shown.set(selector, listing);
}

const maker = (namespace) => (tag, attributes = {}, ...children) => {
  const node = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
};
export const html = maker("http://www.w3.org/1999/xhtml");
// What stands between backticks is a command.
export const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? html("code", {}, part) : part));
export const svg = maker("http://www.w3.org/2000/svg");
