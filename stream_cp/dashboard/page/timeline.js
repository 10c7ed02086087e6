// The list of alerts and models, and the banner for a candidate that waits.

import { capital, count, fill, find, fixed, html, sizes, when, withCode, write } from "./text.js";

const STEPS = {
  train: "Trained", calibrate: "Calibrated", seal: "Recalibrated", distil: "Distilled again", refresh: "Refreshed",
  refit: "Refitted",
};

// Newest first. A promotion's alert says no more than the model's own entry.
export function entries({ alerts, models, approval }) {
  const versions = new Set(models.map((model) => model.version));
  const ofAlert = ({ time, kind, severity, model, seen, expected, action, details }) => {
    if (severity === "info" && details.since) return { time, tone: "info", title: `Resolved: ${kind.replaceAll("-", " ")}`, lines: [`${capital(seen)}.`] };
    if (kind === "proposal" && model !== approval?.candidate.version) {
      const fate = versions.has(model) ? "promoted" : "superseded";
      return { time, tone: "info", title: `Proposal of ${model}, ${fate}`, lines: [`${capital(seen)}.`] };
    }
    const title = capital(kind.replaceAll("-", " ")) + (severity === "warning" ? " alert" : "");
    return { time, tone: severity, title, lines: [`${capital(seen)}; expected ${expected}.`, action] };
  };
  const ofModel = ({ time, version, pinned, reason, by }) => ({
    time, tone: reason.startsWith("refresh:") ? "refresh" : "model",
    title: `Model ${version}${pinned ? ", pinned" : ""}`, lines: [`${capital(reason)}.`, ...(by?.includes("@") ? [`By ${by}.`] : [])],
  });
  const news = alerts.filter((alert) => alert.kind !== "promotion" || !versions.has(alert.model));
  return [...news.map(ofAlert), ...models.map(ofModel)].reverse().sort((a, b) => b.time - a.time);
}

// Refreshes that follow one another share an entry, which opens to show them all.
export function drawTimeline(board) {
  fill("#timeline ol", entries(board), (timeline) => {
    const runs = [], opened = new Set([...document.querySelectorAll("#timeline [open]")].map((node) => node.dataset.first));
    for (const entry of timeline) {
      if (entry.tone === "refresh" && runs.at(-1)?.[0].tone === "refresh") runs.at(-1).push(entry);
      else runs.push([entry]);
    }
    const words = ({ time, title, lines }) =>
      [html("time", {}, when(time, board.time)), html("h3", {}, title), ...lines.map((line) => html("p", {}, ...withCode(line)))];
    const folded = (earlier) => {
      const first = earlier.at(-1).title, summary = `${earlier.length} earlier refresh${earlier.length > 1 ? "es" : ""}`;
      const attributes = { "data-first": first, ...(opened.has(first) && { open: "" }) };
      return html("details", attributes, html("summary", {}, summary), ...earlier.flatMap(words));
    };
    return runs.map(([latest, ...earlier]) =>
      html("li", { class: latest.tone }, ...words(latest), ...(earlier.length ? [folded(earlier)] : [])));
  });
}

export function drawApproval({ approval, status, time }) {
  find("#approval").hidden = !approval;
  if (!approval) return;
  const { live, candidate, commands } = approval, size = sizes(status);
  const why = approval.pinned ? "the live model is pinned" : "repairs need approval";
  write("#approval > p", `It has waited since ${when(approval.since, time)}, as ${why}. It was made because ${approval.reason}.`);
  const facts = {
    "Version": (side) => side.version,
    "Made": (side) => `${STEPS[side.step] ?? side.step}, ${when(side.created, time)}`,
    [`${size.title} on the same labels`]: (side) => (side.set_size == null ? "Not compared" : size.format(side.set_size)),
    ...(!size.widths && { "Classes": (side) => count(side.classes) }),
    "Calibration rows": (side) => (side.calibration_rows == null ? fixed(null) : count(side.calibration_rows)),
  };
  fill("#approval tbody", [live, candidate], (sides) => Object.entries(facts).map(([name, fact]) =>
    html("tr", {}, html("th", { scope: "row" }, name), ...sides.map((side) => html("td", {}, fact(side))))));
  const steps = {
    "To make it live, and pin it": commands.promote,
    "To roll back after that": commands.rollback,
    "To remove a pin": commands.unpin,
  };
  fill("#approval dl", steps, () => Object.entries(steps).flatMap(([aim, command]) =>
    [html("dt", {}, aim), html("dd", {}, html("code", {}, command))]));
}
