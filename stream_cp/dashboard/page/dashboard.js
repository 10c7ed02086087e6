// Fetches dashboard.json every second, and draws it.

import { overTime, timeAt } from "./charts.js";
import { drawHeadline } from "./headline.js";
import { drawBeforeLabels, drawClasses, drawDrifting, drawLabels, drawMisses, drawSegments, drawValidation } from "./panels.js";
import { drawScorers, drawTrial } from "./releases.js";
import { clock, compact, duration, find, percent, plural, sizes, when, write } from "./text.js";
import { drawApproval, drawTimeline, entries } from "./timeline.js";

// `figures` is the latest answer that had a status. It stays on the page, marked as old, while there is no newer one.
let board = null, figures = null, answered = false, span = null, pointed = null;

// Older points are further apart, so what counts as a gap grows with age.
function withRates(points) {
  return points.map((point, place) => {
    // A point that marks a dip has the counts of the one just after it.
    const before = points[place - (point.time - points[place - 1]?.time < 0.01 ? 2 : 1)];
    const seconds = point.time - before?.time, age = points.at(-1).time - before?.time;
    const afterGap = seconds > (age < 600 ? 10 : age < 21600 ? 180 : 10800);
    const events = (point.observations - before?.observations) / point.sampled_share;
    return { ...point, afterGap, rate: events >= 0 && events < Infinity && !afterGap ? events / seconds : null };
  });
}

function shownPoints() {
  const end = board.points.at(-1)?.time ?? board.time;
  return withRates(board.points).filter((point) => point.time >= end - find("#span").value);
}

// The present figures come from the status, as the JSON's and the other panels' do, and not from the last point.
function present(last = {}) {
  const { rolling, delta, rolling_period: period } = figures?.status ?? {};
  if (!rolling) return figures ? { rate: last.rate, lag: last.lag } : last;
  const { value: coverage, low, high, count } = rolling.coverage;
  const events = period ? `, of events from ${when(period[0], board.time)} to ${when(period[1], board.time)}` : "";
  const over = `over the last ${plural(count, "outcome")}${events}`;
  return { ...last, ...rolling, coverage, low, high, target: 1 - delta, over };
}

function drawSeries() {
  const points = shownPoints(), end = points.at(-1)?.time ?? board.time;
  span = [Math.min(points[0]?.time ?? end, end - 20), end];
  const distance = (point) => Math.abs(point.time - pointed);
  const cursor = pointed && points.length ? points.reduce((a, b) => (distance(b) < distance(a) ? b : a)) : null;
  const view = { points, span, cursor }, shown = cursor ?? present(points.at(-1));
  const marks = entries(board).filter(({ time, tone }) => tone !== "info" && time >= span[0] && time <= end);
  const whole = (share) => percent(share, 0), targets = points.flatMap((point) => point.target ?? []);

  write("#coverage output", percent(shown.coverage));
  write("#coverage small", shown.coverage == null ? "no outcomes yet"
    : `${percent(shown.low)} to ${percent(shown.high)}, against a target of ${percent(shown.target)}, ${shown.over ?? `at ${when(shown.time, board.time)}`}`);
  const reach = [Math.max(Math.min(0.9, ...targets) - 0.1, 0), 1];
  overTime(find("#coverage svg"), view, "coverage", { format: whole, reach, steps: 5, interval: true, marks });
  const size = sizes(figures?.status);
  write("#set-size h2", size.title);
  write("#set-size output", size.format(shown.set_size));
  write("#set-size small", size.unit);
  find("#set-size svg").setAttribute("aria-label", `Mean ${size.title.toLowerCase()} over time`);
  overTime(find("#set-size svg"), view, "set_size", { format: compact, reach: [0, (size.widths && shown.set_size) || 2], steps: 3 });
  write("#abstentions small", size.widths && figures.status.threshold == null ? "as there is no --threshold to decide on" : "of decisions");
  write("#abstentions output", percent(shown.review_rate));
  overTime(find("#abstentions svg"), view, "review_rate", { format: whole, reach: [0, 0.1] });
  write("#throughput output", compact(shown.rate));
  write("#throughput small", `events a second, ${duration(shown.lag)} behind`);
  overTime(find("#throughput svg"), view, "rate", { format: (rate) => `${compact(rate)}/s`, reach: [0, 1], steps: 1, axis: false });
  overTime(find("#throughput svg + svg"), view, "lag", { format: (lag) => `${compact(lag)} s`, reach: [0, 1], steps: 1 });
}

function draw() {
  const current = answered && board.status, figuresTime = figures?.time ?? board?.points.at(-1)?.time;
  document.body.classList.toggle("stale", !current && Boolean(figuresTime));
  drawHeadline(board, { answered, oldSince: current ? null : figuresTime });
  if (!board) return;
  const status = figures?.status ?? {};
  write("#name", board.name);
  const moment = board.role === "finished" ? "The stream has ended" : figuresTime && `Figures as of ${clock(figuresTime, { day: !current })}`;
  write("#moment", [status.model && `Last scored by model ${status.model}`, moment].filter(Boolean).join(" · "));
  drawApproval(board);
  drawTrial(board);
  drawScorers(board);
  drawSeries();
  drawTimeline(board);
  drawClasses(status);
  drawMisses(status);
  drawSegments(status);
  drawBeforeLabels(status);
  drawValidation(status);
  drawLabels(status, board.time);
  drawDrifting(status, board.time);
}

async function refresh() {
  const answer = await fetch("dashboard.json", { signal: AbortSignal.timeout(10000) })
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
  setTimeout(refresh, 1000);
  answered = Boolean(answer);
  board = answer ?? board;
  if (answer?.status) figures = answer;
  draw();
}

function pointAt(time) {
  pointed = time;
  if (board) drawSeries();
}

function stepWithKeys(event) {
  const step = { ArrowLeft: -1, ArrowRight: 1, PageUp: -30, PageDown: 30 }[event.key];
  if (!step || !board?.points.length) return;
  event.preventDefault();
  const points = shownPoints(), place = points.findLastIndex((point) => point.time <= (pointed ?? Infinity));
  pointAt(points[Math.min(Math.max(place + step, 0), points.length - 1)].time);
  write("#reading", find("#coverage .figure").textContent);
}

for (const node of document.querySelectorAll(".wide svg, .small svg")) {
  node.addEventListener("pointermove", (event) => pointAt(span && timeAt(node, event.clientX, span)));
  node.addEventListener("pointerleave", () => pointAt(null));
}
find("#coverage svg").addEventListener("keydown", stepWithKeys);
find("#coverage svg").addEventListener("blur", () => pointAt(null));
find("#span").addEventListener("change", draw);
find("#classes input").addEventListener("input", draw);
addEventListener("resize", () => board && draw());
refresh();
