// The verdict at the top of the page, and the notices under it. Both follow `health`, so green means no problem.

import { clock, fill, find, html, percent, plural, when, withCode, write } from "./text.js";

const ROLES = {
  starting: "Starting", standby: "On standby, waiting for the lead", rebuilding: "Catching up",
  disconnected: "The broker does not answer",
};
const TITLES = {
  "broker-unreachable": "The broker does not answer", "missing-topic": "A topic is missing",
  "monitor-stopped": "The monitor has stopped", "no-scorer": "No scorer answers", "dead-letters": "Many dead letters",
  "no-events": "No events", "no-labels": "No labels", "stuck-labels": "Labels are all one class",
  "selective-labels": "Coverage is biased", "low-coverage": "Coverage is below target",
  "unwatched-model": "The model is not watched", "store-unreachable": "The model store is away",
  "monitor-behind": "The monitor is behind", "clock-skew": "A clock is wrong",
  "scorer-behind": "The scorers are behind", "old-model": "A scorer does not follow the store",
  "unmatched-labels": "Labels match no event",
};
// An interval that reaches further under the target than this could hide a real fall.
const TOO_UNSURE = 0.1;
const SILENCES = ["no-events", "no-labels"];

const title = ({ kind, since }, now) => TITLES[kind] + (SILENCES.includes(kind) ? ` since ${when(since, now)}` : "");

// What a new pipeline still lacks, and what to do about it.
function lack({ status, topics }) {
  // Without a broker, these name routes.
  const overHttp = topics?.events.startsWith("/"), to = (job) => (topics ? ` to ${overHttp ? "" : "the topic "}${topics[job]}` : "");
  if (!status.counts.observations) {
    const advice = overHttp ? `Post events${to("events")}.` : `Start a scorer, and send events${to("events")}, for example with stream-cp send.`;
    return { title: "Waiting for events", text: `No event has been scored yet. ${advice}` };
  }
  if (!status.rolling) {
    const text = status.counts.labels_joined ? "Labels have come, and will count once their events are mature."
      : `Coverage is unknown until labels come. Send each event's id and true class${to("labels")}.`;
    return { title: "Waiting for labels", text };
  }
  const { low, high, count } = status.rolling.coverage, target = 1 - status.delta;
  if (low < target - TOO_UNSURE && high >= target) {
    const text = `Coverage rests on ${plural(count, "outcome")}, so it could be far from the figure shown. Send more labels${to("labels")}; about 100 give a first idea.`;
    return { title: "Too few outcomes to judge", text };
  }
  return null;
}

function verdict(board) {
  const { role, status, health, time } = board, [first, ...others] = health.problems;
  if (first) return ["bad", title(first, time) + (others.length ? `, and ${plural(others.length, "more problem")}` : "")];
  if (role in ROLES || !status) return ["info", ROLES[role] ?? ROLES.starting];
  if (lack(board)) return ["info", lack(board).title];
  if (status.rolling.coverage.high < 1 - status.delta) return ["warning", "Coverage is a little under target"];
  if (status.alarms.length) return ["warning", `Coverage holds, but the model needs repair${status.task === "regression" ? "" : `; ${percent(status.rolling.review_rate, 0)} of events go to review`}`];
  return ["good", "Coverage holds"];
}

// `oldSince` is the time of the figures if they are no longer current. `answered` is false if the monitor is gone.
export function drawHeadline(board, { answered, oldSince }) {
  const [tone, text] = answered ? verdict(board) : ["bad", "No answer from the monitor"];
  find("#verdict").className = tone;
  write("#verdict", text);
  document.title = `${tone === "bad" ? `${text} · ` : ""}${board?.name ?? "Dashboard"} · stream-cp`;
  const notices = [];
  if (oldSince) {
    const cause = answered ? "The monitor has no newer ones yet." : "The monitor does not answer. Check that it runs.";
    notices.push({ tone: "warning", title: `These figures are old: they are from ${clock(oldSince, { day: true })}`, text: cause });
  }
  if (answered) {
    for (const problem of board.health.problems) {
      notices.push({ tone: "bad", title: title(problem, board.time), text: `${problem.text} ${problem.remedy}` });
    }
    if (board.status && lack(board)) notices.push({ tone: "info", ...lack(board) });
  }
  find("#notices").hidden = !notices.length;
  fill("#notices", notices, (all) =>
    all.map(({ tone, title, text }) => html("li", { class: tone }, html("strong", {}, `${title}.`), " ", ...withCode(text))));
}
