// Figures as words, and nodes that hold them. A string only ever becomes a text node, never markup.

const UNKNOWN = "–";
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [0.001, "ms"]];
const compactly = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const percent = (share, digits = 1) => (share == null ? UNKNOWN : `${(100 * share).toFixed(digits)}%`);
export const fixed = (value) => (value == null ? UNKNOWN : value.toFixed(2));
export const compact = (value) => (value == null ? UNKNOWN : compactly.format(value));
export const count = (value) => (value ?? 0).toLocaleString("en");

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

const maker = (namespace) => (tag, attributes = {}, ...children) => {
  const node = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
};
export const html = maker("http://www.w3.org/1999/xhtml");
export const svg = maker("http://www.w3.org/2000/svg");
