// The three kinds of chart, drawn as SVG at the size that the style sheet gives them.

import { clock, percent, svg } from "./text.js";

const LEFT = 42, RIGHT = 6, TOP = 12, BOTTOM = 20;
const TIME_STEPS = [5, 10, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200, 86400, 172800, 604800];

const scale = ([from, to], [start, end]) => (value) => start + ((value - from) / (to - from)) * (end - start);
const path = (name, points) => svg("path", { class: name, d: `M${points.join("L")}${points.length > 1 ? "" : "h0"}` });
const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);

// Round values from at most `low` to at least `high`, in about so many steps.
function ticks(low, high, steps) {
  const rough = (high - low) / steps, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough * 0.999);
  const first = Math.floor(low / step + 1e-9), last = Math.ceil(high / step - 1e-9);
  return Array.from({ length: last - first + 1 }, (_, place) => (first + place) * step);
}

function grid(values, y, width, format) {
  return values.flatMap((value) => [
    svg("line", { class: "grid", x1: LEFT, x2: width - RIGHT, y1: y(value), y2: y(value) }),
    label(LEFT - 6, y(value) + 3.5, "end", format(value)),
  ]);
}

function timeAxis([from, to], x, width, height) {
  const step = TIME_STEPS.find((step) => x(from + step) - x(from) > 62) ?? TIME_STEPS.at(-1);
  const style = { day: step >= 21600, seconds: step < 60 }, labels = [];
  for (let time = Math.ceil(from / step) * step; time <= to; time += step) {
    if (x(time) < width - 22) labels.push(label(x(time), height - 4, "middle", clock(time, style)));
  }
  return labels;
}

// The stretches in which `key` is known. A time when the monitor was not running stays blank.
function stretches(points, key) {
  const found = [[]];
  for (const point of points) {
    if (point.afterGap || point[key] == null) found.push([]);
    if (point[key] != null) found.at(-1).push(point);
  }
  return found.filter((stretch) => stretch.length);
}

export function timeAt(node, clientX, span) {
  const { left, width } = node.getBoundingClientRect();
  return scale([LEFT, width - RIGHT], span)(clientX - left);
}

// With `interval`, the points' low, high and target are drawn too. The value axis takes in all of `reach`
// and the line. It cuts off the intervals, which span nearly everything while outcomes are few.
export function overTime(node, { points, span, cursor }, key, options) {
  const { format, reach, steps = 2, interval = false, axis = true, marks = [] } = options;
  const { width, height } = node.getBoundingClientRect(), floor = height - (axis ? BOTTOM : 4);
  const values = [...reach, ...points.flatMap((point) => point[key] ?? [])];
  const levels = ticks(Math.min(...values), Math.max(...values), steps);
  const x = scale(span, [LEFT, width - RIGHT]), y = scale([levels[0], levels.at(-1)], [floor, TOP]);
  const upright = (time, name = "") => svg("line", { class: name, x1: x(time), x2: x(time), y1: TOP, y2: floor });
  const shapes = stretches(points, key).flatMap((stretch) => {
    const along = (key) => stretch.map((point) => [x(point.time), y(Math.max(point[key] ?? levels[0], levels[0]))]);
    const [under, over] = interval ? ["low", "high"] : [null, key];
    return [
      path("band", [...along(over), ...along(under).reverse()]),
      ...(interval ? [path("target", along("target"))] : []),
      path("line", along(key)),
    ];
  });
  const flags = marks.map(({ time, tone, title }) => {
    const head = svg("circle", { cx: x(time), cy: tone === "warning" ? TOP : floor, r: tone === "refresh" ? 2.5 : 4 });
    return svg("g", { class: `mark ${tone}` }, svg("title", {}, title), upright(time), head);
  });
  node.replaceChildren(
    ...grid(levels, y, width, format),
    ...(axis ? timeAxis(span, x, width, height) : []),
    ...shapes,
    ...flags,
    ...(cursor ? [upright(cursor.time, "cursor")] : []),
  );
}

// `levels` are shares with their intervals, in rising order of the coverage that was `asked` for.
export function againstDiagonal(node, levels) {
  const { width, height } = node.getBoundingClientRect(), marks = [0, 0.25, 0.5, 0.75, 1];
  const x = scale([0, 1], [LEFT, width - RIGHT - 8]), y = scale([0, 1], [height - BOTTOM, TOP]);
  const along = (key) => levels.map((level) => [x(level.asked), y(level[key])]);
  const dots = levels.map(({ asked, value, high }) => {
    const title = svg("title", {}, `${percent(value)} where ${percent(asked, 0)} was asked`);
    return svg("circle", { class: high < asked ? "bad" : "", cx: x(asked), cy: y(value), r: 3 }, title);
  });
  node.replaceChildren(
    ...grid(marks, y, width, (value) => percent(value, 0)),
    ...marks.map((value) => label(x(value), height - 4, "middle", percent(value, 0))),
    path("target", [[x(0), y(0)], [x(1), y(1)]]),
    ...(levels.length ? [path("band", [...along("high"), ...along("low").reverse()]), path("line", along("value"))] : []),
    ...dots,
  );
}

// A share with its interval, on an axis from `floor` to 1. The figures stand beside it, so it is hidden from readers.
export function shareBar({ value, low, high, target }, floor) {
  const x = (share) => `${scale([floor, 1], [4, 96])(share)}%`;
  const level = (name, from, to) => svg("line", { class: name, x1: x(from), x2: x(to), y1: "50%", y2: "50%" });
  const shapes = [level("grid", floor, 1), level("interval", low, high), svg("circle", { cx: x(value), cy: "50%", r: 3 })];
  if (target != null) shapes.push(svg("line", { class: "cursor", x1: x(target), x2: x(target), y1: 0, y2: "100%" }));
  return svg("svg", { class: "bar", "aria-hidden": true }, ...shapes);
}
