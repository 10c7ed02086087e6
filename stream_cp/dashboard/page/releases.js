// The panels for a candidate on trial, and for what each scorer serves.

import { count, fill, find, html, percent, plural, sizes, when, write } from "./text.js";

const VERDICTS = { better: ["good", "The candidate is better"], worse: ["bad", "The candidate is worse"], undecided: ["info", "No verdict yet"] };
const size = (value) => value.toFixed(3);
const signed = (format) => (value) => (value > 0 ? "+" : "") + format(value);
const role = ({ mode, share }) => (mode === "shadow" ? "shadow" : `canary for ${+(100 * share).toPrecision(4)}% of events`);

export function drawTrial({ trial, status, time }) {
  find("#trial").hidden = !trial;
  if (!trial) return;
  const [tone, words] = trial.withdrawn ? ["bad", "The canary was withdrawn"] : VERDICTS[trial.verdict];
  write("#trial h2", `Model ${trial.version} runs as a ${role(trial)}`);
  fill("#trial > p", [tone, words, trial.reason], () => [html("strong", { class: tone }, `${words}.`), " ", trial.reason]);
  const found = trial.comparison ?? { worst_classes: {} };
  const { title, widths, format } = sizes(status);
  const measures = [
    [`${title} at matched coverage`, found.matched_set_size, widths ? format : size], ["Coverage", found.coverage, percent],
    [title, found.set_size, widths ? format : size], ["Abstentions", found.review_rate, percent], ["Cost of a decision", found.cost, size],
    ...Object.entries(found.worst_classes).map(([name, each]) => [`Coverage of "${name}"`, each, percent]),
  ].filter(([, each]) => each);
  find("#trial table").hidden = !measures.length;
  fill("#trial tbody", measures, () => measures.map(([name, { first, second, difference, low, high }, format]) => {
    const cells = [format(first), format(second), signed(format)(difference), `${signed(format)(low)} to ${signed(format)(high)}`];
    return html("tr", {}, html("th", { scope: "row" }, html("bdi", {}, name)), ...cells.map((cell) => html("td", {}, cell)));
  }));
  const paused = status?.paused ? " The comparison is paused, as the labels cannot be trusted." : "";
  write("#trial .note", `Since ${when(trial.since, time)} it has been given ${plural(trial.events, "event")}, answered ${count(trial.answered)} and failed on ${count(trial.failed)}. `
    + `The figures are over the same ${plural(found.rows ?? 0, "outcome")} for both models, and the intervals hold however often you look.${paused}`);
}

export function drawScorers({ scorers = [] }) {
  find("#scorers").hidden = !scorers.length;
  const rows = scorers.map(({ scorer, kind, model, trial, problem }) =>
    [`${scorer} (${kind})`, model, trial ? `${trial.version}, ${role(trial)}` : "None", problem ? `No: ${problem}` : "Yes", Boolean(problem)]);
  fill("#scorers tbody", rows, () => rows.map(([name, model, trial, follows, bad]) =>
    html("tr", {}, html("th", { scope: "row" }, name), html("td", {}, model), html("td", {}, trial), html("td", { class: bad ? "bad" : "" }, follows))));
}
