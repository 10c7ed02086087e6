// Fetches dashboard.json every second, and draws it.

import { againstDiagonal, overTime, shareRow, timeAt } from "./charts.js";
import { clock, compact, count, duration, fixed, html, percent } from "./text.js";

const MOST_ROWS = 10;
const ROLES = {
  starting: "Starting", standby: "On standby: another monitor leads", rebuilding: "Catching up",
  disconnected: "The broker does not answer",
};

const find = (selector) => document.querySelector(selector);
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

let board = null, span = null, pointed = null, listed = "";

// Only a change is written, or a screen reader would repeat the verdict every second.
function write(selector, text) {
  if (find(selector).textContent !== text) find(selector).textContent = text;
}

function verdict({ role, status }) {
  if (role in ROLES || !status) return ["info", ROLES[role] ?? ROLES.starting];
  if (status.paused) return ["warning", "Coverage is biased"];
  if (!status.rolling) return ["info", "Waiting for labels"];
  if (status.rolling.coverage.high < 1 - status.delta) return ["bad", "Coverage is below target"];
  if (status.alarms.length) return ["warning", `Coverage holds; repair asked for: ${status.alarms.join(", ")}`];
  return ["good", "Coverage holds"];
}

function announce(tone, text) {
  find("#verdict").className = tone;
  write("#verdict", text);
}

// Older points are further apart, so what counts as a gap grows with age.
function withRates(points) {
  return points.map((point, place) => {
    const before = points[place - 1], seconds = point.time - before?.time, age = points.at(-1).time - before?.time;
    const afterGap = seconds > (age < 600 ? 10 : age < 21600 ? 180 : 10800);
    const events = (point.observations - before?.observations) / point.sampled_share;
    return { ...point, afterGap, rate: events >= 0 && events < Infinity && !afterGap ? events / seconds : null };
  });
}

// Newest first. A promotion's alert says no more than the model's own entry.
function entries({ alerts, models }) {
  const versions = new Set(models.map((model) => model.version));
  const ofAlert = ({ time, kind, severity, seen, expected, action }) => ({
    time, tone: severity, title: capital(kind.replaceAll("-", " ")) + (severity === "warning" ? " alert" : ""),
    lines: [`${capital(seen)}; expected ${expected}.`, action],
  });
  const ofModel = ({ time, version, pinned, reason }) => ({
    time, tone: reason.startsWith("refresh:") ? "refresh" : "model",
    title: `Model ${version}${pinned ? ", pinned" : ""}`, lines: [`${capital(reason)}.`],
  });
  const news = alerts.filter((alert) => alert.kind !== "promotion" || !versions.has(alert.model));
  return [...news.map(ofAlert), ...models.map(ofModel)].reverse().sort((a, b) => b.time - a.time);
}

// Refreshes that follow one another share an entry, which opens to show them all.
function drawTimeline(timeline) {
  // Left alone while nothing is new, so that it can be read and selected.
  const listing = JSON.stringify(timeline);
  if (listing === listed) return;
  listed = listing;
  const runs = [], opened = new Set([...document.querySelectorAll("#timeline [open]")].map((node) => node.dataset.first));
  for (const entry of timeline) {
    if (entry.tone === "refresh" && runs.at(-1)?.[0].tone === "refresh") runs.at(-1).push(entry);
    else runs.push([entry]);
  }
  const words = ({ time, title, lines }) =>
    [html("time", {}, when(time)), html("h3", {}, title), ...lines.map((line) => html("p", {}, line))];
  const folded = (earlier) => {
    const first = earlier.at(-1).title, summary = `${earlier.length} earlier refresh${earlier.length > 1 ? "es" : ""}`;
    const attributes = { "data-first": first, ...(opened.has(first) && { open: "" }) };
    return html("details", attributes, html("summary", {}, summary), ...earlier.flatMap(words));
  };
  find("#timeline ol").replaceChildren(...runs.map(([latest, ...earlier]) =>
    html("li", { class: latest.tone }, ...words(latest), ...(earlier.length ? [folded(earlier)] : []))));
}

function when(time) {
  return clock(time, { day: new Date(1000 * time).toDateString() !== new Date(1000 * board.time).toDateString() });
}

function drawSeries() {
  const end = board.points.at(-1)?.time ?? board.time;
  const points = withRates(board.points).filter((point) => point.time >= end - find("#span").value);
  span = [Math.min(points[0]?.time ?? end, end - 20), end];
  const distance = (point) => Math.abs(point.time - pointed);
  const cursor = pointed && points.length ? points.reduce((a, b) => (distance(b) < distance(a) ? b : a)) : null;
  const view = { points, span, cursor }, shown = cursor ?? (board.status && points.at(-1)) ?? {};
  const marks = entries(board).filter(({ time, tone }) => tone !== "info" && time >= span[0] && time <= end);
  const whole = (share) => percent(share, 0), targets = points.flatMap((point) => point.target ?? []);

  write("#coverage output", percent(shown.coverage));
  write("#coverage small", shown.coverage == null ? "no outcomes yet"
    : `${percent(shown.low)} to ${percent(shown.high)}, against a target of ${percent(shown.target)}${cursor ? `, at ${when(cursor.time)}` : ""}`);
  const reach = [Math.max(Math.min(0.9, ...targets) - 0.1, 0), 1];
  overTime(find("#coverage svg"), view, "coverage", { format: whole, reach, steps: 5, interval: true, marks });
  write("#set-size output", fixed(shown.set_size));
  overTime(find("#set-size svg"), view, "set_size", { format: compact, reach: [0, 2], steps: 3 });
  write("#abstentions output", percent(shown.review_rate));
  overTime(find("#abstentions svg"), view, "review_rate", { format: whole, reach: [0, 0.1] });
  write("#throughput output", compact(shown.rate));
  write("#throughput small", `events a second, ${duration(shown.lag)} behind`);
  overTime(find("#throughput svg"), view, "rate", { format: (rate) => `${compact(rate)}/s`, reach: [0, 1], steps: 1, axis: false });
  overTime(find("#throughput svg + svg"), view, "lag", { format: (lag) => `${compact(lag)} s`, reach: [0, 1], steps: 1 });
}

function drawClasses({ by_class = {}, class_delta = {}, delta }) {
  const deltas = new Map(Object.entries(class_delta));
  const rows = Object.entries(by_class).map(([name, share]) => {
    const target = 1 - (deltas.get(name) ?? delta), title = `${name}: ${percent(share.value)} of ${count(share.count)}`;
    return { name, ...share, target, title, tone: share.high < target ? "bad" : "" };
  });
  const shown = rows.length > MOST_ROWS ? rows.toSorted((a, b) => a.value - b.value).slice(0, MOST_ROWS) : rows;
  const floor = Math.min(0.5, ...shown.flatMap((row) => [row.low, row.target]));
  find("#classes .rows").replaceChildren(...shown.flatMap((row) => shareRow(row, floor)));
  write("#classes .note", !rows.length ? "No outcomes yet."
    : rows.length > MOST_ROWS ? `The least covered of ${count(rows.length)} classes.` : "Over each class's own latest outcomes.");
}

function drawDrifting({ drift }) {
  const rows = Object.entries(drift?.features ?? {}).sort((a, b) => b[1] - a[1]);
  const row = ([name, value]) => shareRow({ name, value, low: 0, high: value, tone: "warning" }, 0);
  find("#drifting .rows").replaceChildren(...rows.slice(0, MOST_ROWS).flatMap(row));
  const more = rows.length > MOST_ROWS ? ` And ${count(rows.length - MOST_ROWS)} more.` : "";
  write("#drifting .note", drift ? `Share of events that moved, at ${when(drift.time)}.${more}` : "No drift has been detected.");
}

function drawLabels({ labels = {}, counts = {} }) {
  const facts = {
    "Labelled share": percent(labels.known_until == null ? null : labels.labelled_share),
    "Median delay": duration(labels.median_delay),
    "99% come within": duration(labels.p99_delay),
    "Known up to": labels.known_until == null ? clock(null) : when(labels.known_until),
    "Outcomes": count(counts.outcomes),
    "Matched no event": count(counts.labels_unmatched),
    "Events monitored": percent(labels.sampled_share, 0),
  };
  find("#labels dl").replaceChildren(...Object.entries(facts).flatMap(([term, fact]) => [html("dt", {}, term), html("dd", {}, fact)]));
}

function draw() {
  if (!board) return;
  const status = board.status ?? {};
  document.title = `${board.name} · stream-cp`;
  write("#name", board.name);
  const moment = board.role === "finished" ? "The stream has ended" : clock(board.time);
  write("#moment", status.model ? `Last scored by model ${status.model} · ${moment}` : moment);
  find("#paused").hidden = !status.paused;
  if (status.paused) write("#paused", `Tracking and repair are paused: ${status.paused}.`);
  drawSeries();
  drawTimeline(entries(board));
  drawClasses(status);
  const levels = Object.entries(status.by_level ?? {}).map(([delta, share]) => ({ asked: 1 - delta, ...share }));
  againstDiagonal(find("#validation svg"), levels.sort((a, b) => a.asked - b.asked));
  drawLabels(status);
  drawDrifting(status);
}

async function refresh() {
  const answer = await fetch("dashboard.json", { signal: AbortSignal.timeout(10000) })
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
  setTimeout(refresh, 1000);
  document.body.classList.toggle("stale", !answer);
  if (!answer) return announce("bad", "No answer from the monitor");
  board = answer;
  announce(...verdict(board));
  draw();
}

function pointAt(time) {
  pointed = time;
  if (board) drawSeries();
}

for (const node of document.querySelectorAll(".wide svg, .small svg")) {
  node.addEventListener("pointermove", (event) => pointAt(span && timeAt(node, event.clientX, span)));
  node.addEventListener("pointerleave", () => pointAt(null));
}
find("#span").addEventListener("change", draw);
addEventListener("resize", draw);
refresh();
