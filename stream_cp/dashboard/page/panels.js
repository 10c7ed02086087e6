// The panels that show the monitor's present status: classes, segments, labels, the validation curve and drifting features.

import { againstDiagonal, shareBar } from "./charts.js";
import { amount, count, duration, fill, find, fixed, html, percent, plural, sizes, when, write } from "./text.js";

const MOST_FEATURES = 10, CLASSES_WITHOUT_SEARCH = 10, MOST_PREDICTED = 5;

function coverageCell(share, target, floor) {
  if (!share) return html("td", {}, "None");
  const under = share.high < target, words = `${percent(share.value, 0)} of ${count(share.count)}${under ? ", low" : ""}`;
  return html("td", { class: under ? "bad" : "" }, shareBar({ ...share, target }, floor), html("span", {}, words));
}

const rowName = (name) => html("th", { scope: "row" }, html("bdi", {}, name));

export function drawClasses({ by_class = {}, rolling_by_class = {}, class_delta = {}, delta }) {
  const deltas = new Map(Object.entries(class_delta)), recent = new Map(Object.entries(rolling_by_class));
  const rows = Object.entries(by_class).map(([name, own]) => ({ name, own, same: recent.get(name), target: 1 - (deltas.get(name) ?? delta) }));
  const worstFirst = (a, b) => (a.same ?? a.own).value - (b.same ?? b.own).value || a.own.value - b.own.value;
  const search = find("#classes input"), sought = search.value.trim().toLowerCase();
  const shown = rows.filter((row) => row.name.toLowerCase().includes(sought)).sort(worstFirst);
  const floor = Math.min(0.5, ...rows.flatMap(({ own, same, target }) => [own.low, same?.low ?? 1, target]));
  search.hidden = rows.length <= CLASSES_WITHOUT_SEARCH;
  find("#classes table").hidden = !rows.length;
  fill("#classes tbody", shown, () => shown.map(({ name, own, same, target }) =>
    html("tr", {}, rowName(name), coverageCell(same, target, floor), coverageCell(own, target, floor))));
  const howMany = sought ? `${count(shown.length)} of ${count(rows.length)}` : `All ${count(rows.length)}`;
  write("#classes .note", !rows.length ? "No outcomes yet."
    : `${howMany} classes, the least covered first. "Low" means that the whole interval is under the target.`);
}

export function drawMisses(status) {
  const { widths } = sizes(status), side = (share, distance) => percent(share) + (distance == null ? "" : `, by ${amount(distance)} on average`);
  find("#classes").hidden = widths;
  find("#misses").hidden = !widths;
  const facts = {
    "Labels above their interval": (figures) => side(figures.missed_above, figures.miss_above),
    "Labels below their interval": (figures) => side(figures.missed_below, figures.miss_below),
    "Mean width": (figures) => amount(figures.width),
    "Interval score": (figures) => amount(figures.interval_score),
  };
  fill("#misses tbody", [status.rolling ?? {}, status.total ?? {}], (columns) => Object.entries(facts).map(([name, fact]) =>
    html("tr", {}, rowName(name), ...columns.map((figures) => html("td", {}, fact(figures))))));
}

export function drawSegments(status) {
  const { segments = [], weak_segments = [] } = status, size = sizes(status);
  write("#segments .size", size.title);
  const rows = segments.map(({ column, value, rows, coverage, coverage_interval: [low, high], set_size, promised }) =>
    ({ name: `${column}: ${value}`, share: { value: coverage, low, high, count: rows }, set_size, promised })).sort((a, b) => a.share.value - b.share.value);
  const floor = Math.min(0.5, ...rows.map(({ share }) => share.low));
  find("#segments div").hidden = !rows.length;
  fill("#segments tbody", rows, () => rows.map(({ name, share, set_size, promised }) =>
    html("tr", {}, rowName(name), coverageCell(share, promised, floor), html("td", {}, size.format(set_size)))));
  fill("#segments ul", weak_segments, () => weak_segments.map(({ description, coverage, rows, remedy }) =>
    html("li", {}, html("strong", {}, "Weak: "), html("bdi", {}, `where ${description}`), `, coverage was ${percent(coverage)} over ${plural(rows, "outcome")}. ${remedy}`)));
  write("#segments .note", rows.length ? "The least covered first. Each bar is a 95% interval."
    : `Coverage is promised of all events together; train with --segment to promise it within segments.${weak_segments.length ? "" : " No weak segment has been found."}`);
}

export function drawBeforeLabels(status) {
  const { now, training, estimate } = status.before_labels ?? {}, size = sizes(status);
  const shares = (profile) => new Map(Object.entries(profile?.predicted ?? {})), latest = shares(now), usual = shares(training);
  const change = (name) => Math.abs((latest.get(name) ?? 0) - (usual.get(name) ?? 0));
  const classes = [...new Set([...latest.keys(), ...usual.keys()])].sort((a, b) => change(b) - change(a)).slice(0, MOST_PREDICTED);
  const rows = !now ? [] : [
    [size.title, size.format(now.set_size), size.format(training?.set_size)], ["Abstentions", percent(now.review_rate), percent(training?.review_rate)],
    size.widths ? ["Mean prediction", amount(now.prediction), amount(training?.prediction)] : ["Credibility", fixed(now.credibility), fixed(training?.credibility)],
    ...classes.map((name) => [`Predicted "${name}"`, percent(latest.get(name) ?? 0), percent(training && (usual.get(name) ?? 0))]),
  ];
  find("#before-labels table").hidden = !now;
  fill("#before-labels tbody", rows, () => rows.map(([name, ...cells]) => html("tr", {}, rowName(name), ...cells.map((cell) => html("td", {}, cell)))));
  const estimated = ["coverage", "accuracy"].filter((name) => estimate?.[name] != null).map((name) => `${name} about ${percent(estimate[name], 0)}`);
  write("#before-labels .estimate", estimated.length ? `Estimate, not a measurement: ${estimated.join(", ")}. ${estimate.note}${estimate.checked ? "" : " No labels have checked it yet."}` : "");
  const hidden = estimate && estimated.length < 2 ? " An estimate is left out while assuming no change has been closer to the labels." : "";
  write("#before-labels .note", now ? `The last ${plural(now.events, "event")}${size.widths ? "" : ", with the classes whose share has moved most"}.${hidden}` : "No events yet.");
}

export function drawLabels({ labels = {}, counts = {} }, now) {
  const facts = {
    "Labelled share": percent(labels.known_until == null ? null : labels.labelled_share),
    "Median delay": duration(labels.median_delay),
    "99% come within": duration(labels.p99_delay),
    "Known up to": labels.known_until == null ? "No outcome yet" : when(labels.known_until, now),
    "Outcomes in all": count(counts.outcomes),
    "Waiting for their event": count(counts.labels_waiting),
    "Matched no event": count(counts.labels_unmatched),
    "Events monitored": percent(labels.sampled_share, 0),
  };
  fill("#labels dl", facts, () => Object.entries(facts).flatMap(([term, fact]) => [html("dt", {}, term), html("dd", {}, fact)]));
}

export function drawValidation({ by_level = {} }) {
  const levels = Object.entries(by_level).map(([delta, share]) => ({ asked: 1 - delta, ...share })).sort((a, b) => a.asked - b.asked);
  const said = levels.map(({ asked, value }) => `${percent(value, 0)} for ${percent(asked, 0)}`).join(", ");
  find("#validation svg").setAttribute("aria-label", `Coverage reached for the coverage asked: ${said || "no outcomes yet"}`);
  againstDiagonal(find("#validation svg"), levels);
}

export function drawDrifting({ drift }, now) {
  const rows = Object.entries(drift?.features ?? {}).sort((a, b) => b[1] - a[1]);
  const row = ([name, value]) => [
    html("bdi", {}, name),
    shareBar({ value, low: 0, high: value }, 0),
    html("span", {}, `${percent(value, 0)} ${drift.missing.includes(name) ? "missing" : "moved"}`),
  ];
  fill("#drifting .rows", drift ?? null, () => rows.slice(0, MOST_FEATURES).flatMap(row));
  const more = rows.length > MOST_FEATURES ? ` And ${plural(rows.length - MOST_FEATURES, "more feature")}.` : "";
  write("#drifting .note", drift ? `The share of events in which each had changed, at ${when(drift.time, now)}.${more}`
    : "No feature has been seen to move. A change in the labels alone does not show here.");
}
