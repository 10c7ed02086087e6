// The panels that show the monitor's present status: classes, labels, the validation curve and drifting features.

import { againstDiagonal, shareBar } from "./charts.js";
import { count, duration, fill, find, html, percent, plural, when, write } from "./text.js";

const MOST_FEATURES = 10, CLASSES_WITHOUT_SEARCH = 10;

export function drawClasses({ by_class = {}, rolling_by_class = {}, class_delta = {}, delta }) {
  const deltas = new Map(Object.entries(class_delta)), recent = new Map(Object.entries(rolling_by_class));
  const rows = Object.entries(by_class).map(([name, own]) => ({ name, own, same: recent.get(name), target: 1 - (deltas.get(name) ?? delta) }));
  const worstFirst = (a, b) => (a.same ?? a.own).value - (b.same ?? b.own).value || a.own.value - b.own.value;
  const search = find("#classes input"), sought = search.value.trim().toLowerCase();
  const shown = rows.filter((row) => row.name.toLowerCase().includes(sought)).sort(worstFirst);
  const floor = Math.min(0.5, ...rows.flatMap(({ own, same, target }) => [own.low, same?.low ?? 1, target]));
  const cell = (share, target) => {
    if (!share) return html("td", {}, "None");
    const under = share.high < target, words = `${percent(share.value, 0)} of ${count(share.count)}${under ? ", low" : ""}`;
    return html("td", { class: under ? "bad" : "" }, shareBar({ ...share, target }, floor), html("span", {}, words));
  };
  search.hidden = rows.length <= CLASSES_WITHOUT_SEARCH;
  find("#classes table").hidden = !rows.length;
  fill("#classes tbody", shown, () => shown.map(({ name, own, same, target }) =>
    html("tr", {}, html("th", { scope: "row" }, html("bdi", {}, name)), cell(same, target), cell(own, target))));
  const howMany = sought ? `${count(shown.length)} of ${count(rows.length)}` : `All ${count(rows.length)}`;
  write("#classes .note", !rows.length ? "No outcomes yet."
    : `${howMany} classes, the least covered first. "Low" means that the whole interval is under the target.`);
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
