// The two charts of a table. Names only ever become text nodes.

function shape(parent, tag, attributes = {}, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return parent.appendChild(made);
}

const PLOT = { width: 620, height: 340, left: 60, right: 608, top: 12, bottom: 298 };

function linear(values, from, to) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = 0.06 * (high - low) || 0.05 * (Math.abs(low) || 1);
  [low, high] = [low - margin, high + margin];
  const scale = (value) => from + ((value - low) / (high - low)) * (to - from);
  const unit = 10 ** Math.floor(Math.log10((high - low) / 7));
  const step = unit * [1, 2, 5, 10].find((factor) => (high - low) / (unit * factor) <= 7);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  const ticks = Array.from({ length: count }, (_, index) => (first + index) * step);
  scale.ticks = ticks.map((tick) => [scale(tick), String(+tick.toPrecision(10))]);
  return scale;
}

function logarithmic(seconds, from, to) {
  const powers = seconds.map(Math.log10);
  const [low, high] = [Math.min(...powers) - 0.25, Math.max(...powers) + 0.25];
  const scale = (value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from);
  scale.ticks = [];
  for (let power = Math.floor(low); power < high; power++) {
    const [unit, shift] = power >= 0 ? ["s", 0] : power >= -3 ? ["ms", 3] : ["µs", 6];
    for (const digit of high - low > 2.8 ? [1] : [1, 2, 5]) {
      const at = scale(digit * 10 ** power);
      const text = `${+(digit * 10 ** (power + shift)).toPrecision(1)} ${unit}`;
      if (from <= at && at <= to) scale.ticks.push([at, text]);
    }
  }
  return scale;
}

function frame(parent, kind, title, x, y, [across, up], right = PLOT.right) {
  const { width, height, left, top, bottom } = PLOT;
  const figure = parent.appendChild(document.createElement("figure"));
  figure.className = kind;
  figure.appendChild(document.createElement("figcaption")).textContent = title;
  const about = { role: "img", "aria-label": `${up} against ${across}` };
  const svg = shape(figure, "svg", { viewBox: `0 0 ${width} ${height}`, ...about });
  for (const [at, label] of x.ticks) {
    shape(svg, "line", { class: "grid", x1: at, x2: at, y1: top, y2: bottom });
    const anchor = at > width - 20 ? "end" : "middle";
    shape(svg, "text", { x: at, y: bottom + 15, "text-anchor": anchor }, label);
  }
  for (const [at, label] of y.ticks) {
    shape(svg, "line", { class: "grid", x1: left, x2: right, y1: at, y2: at });
    shape(svg, "text", { x: left - 6, y: at + 4, "text-anchor": "end" }, label);
  }
  const centred = { "text-anchor": "middle" };
  shape(svg, "text", { x: (left + right) / 2, y: height - 8, ...centred }, across);
  shape(svg, "text", { x: -(top + bottom) / 2, y: 11, transform: "rotate(-90)", ...centred }, up);
  return svg;
}

const shortened = (name, most) => (name.length > most ? `${name.slice(0, most - 1)}…` : name);

function series(svg, row, kind) {
  const group = shape(svg, "g", { class: kind, "data-name": row.name });
  shape(group, "title", {}, row.name);
  return group;
}

// Beside its point, where it covers nothing. Without such a place it shows only when pointed at.
function label(group, name, x, y, taken) {
  const text = shortened(name, 30);
  const width = 6.4 * text.length;
  const offsets = [[7, 4], [4, -7], [4, 15], [-width / 2, -8]].flatMap(([dx, dy]) => [
    [dx, dy],
    [-dx - width, dy],
  ]);
  const boxes = offsets
    .map(([dx, dy]) => ({ x: x + dx, y: y + dy - 9, width, height: 11, before: dx < -width }))
    .filter((box) => box.x > PLOT.left && box.x + width < PLOT.width);
  const meets = (a, b) =>
    a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
  const free = boxes.find((box) => !taken.some((other) => meets(box, other)));
  if (free) taken.push(free);
  const box = free ?? boxes[0];
  const anchor = box.before ? { x: box.x + width, "text-anchor": "end" } : { x: box.x };
  shape(group, "text", { class: free ? "label" : "label spare", y: box.y + 9, ...anchor }, text);
}

// `rows` have a name, a kind, seconds, a mean from low to high, and a place on the front or -1.
function drawFront(parent, rows, metric, higherIsBetter) {
  const points = rows.filter((row) => row.seconds > 0);
  if (!points.length) return;
  const { left, right, top, bottom } = PLOT;
  const x = logarithmic(points.map((row) => row.seconds), left, right);
  const ends = rows.flatMap((row) => (row.kind === "truth" ? row.mean : [row.low, row.high]));
  // Better is always up, so the front always climbs from the lower left.
  const y = higherIsBetter ? linear(ends, bottom, top) : linear(ends, top, bottom);
  const names = ["time per target, with fitting", `${metric} (better is up)`];
  const svg = frame(parent, "pareto", "Quality against time, with the Pareto front", x, y, names);

  const taken = points.map((p) => ({ x: x(p.seconds) - 3, y: y(p.mean) - 3, width: 6, height: 6 }));
  for (const row of rows.filter((one) => one.kind !== "explainer")) {
    const [group, at] = [series(svg, row, row.kind), y(row.mean)];
    shape(group, "polyline", { points: `${left},${at} ${right},${at}` });
    if (row.kind === "truth") label(group, row.name, right, at - 9, taken);
  }
  const front = points.filter((row) => row.front >= 0).sort((a, b) => a.front - b.front);
  const steps = front.flatMap((row, index) => {
    const next = front[index + 1];
    return [x(row.seconds), y(row.mean), next ? x(next.seconds) : right, y(row.mean)];
  });
  shape(svg, "polyline", { class: "front", points: steps.join(" ") });
  const weight = (row) => 2 * (row.front >= 0) + (row.kind === "random");
  for (const row of points.sort((a, b) => weight(b) - weight(a))) {
    const group = series(svg, row, `point ${row.kind}${row.front >= 0 ? " front" : ""}`);
    const [cx, cy] = [x(row.seconds), y(row.mean)];
    shape(group, "line", { class: "interval", x1: cx, x2: cx, y1: y(row.low), y2: y(row.high) });
    shape(group, "circle", { cx, cy, r: row.front >= 0 ? 4.5 : 3.2 });
    label(group, row.name, cx, cy, taken);
  }
}

// `rows` come best first. The first five explainers get a colour, and the rest stay grey.
function drawCurves(parent, rows, metric) {
  if (!rows.length) return;
  const { left, top, bottom } = PLOT;
  const right = PLOT.right - 158;
  const x = (share) => left + share * (right - left);
  x.ticks = [0, 20, 40, 60, 80, 100].map((percent) => [x(percent / 100), `${percent}%`]);
  const y = linear(rows.flatMap((row) => row.curve), bottom, top);
  const names = ["share of the field's nodes that are kept", "fidelity"];
  const svg = frame(parent, "curves", `Fidelity curves of ${metric}`, x, y, names, right);

  const explainers = rows.filter((row) => row.kind === "explainer");
  const [best, rest] = [explainers.slice(0, 5), explainers.slice(5)];
  const listed = [...best, ...rows.filter((row) => row.kind !== "explainer")];
  const entry = (group, position, text, extra = "") => {
    const at = top + 12 + 18 * position;
    shape(group, "polyline", { class: extra, points: `${right + 12},${at} ${right + 30},${at}` });
    shape(group, "text", { class: `label ${extra}`, x: right + 35, y: at + 4 }, shortened(text, 21));
  };
  if (rest.length) {
    entry(shape(svg, "g", { class: "rest" }), listed.length, "");
    shape(svg, "text", { x: right + 35, y: top + 16 + 18 * listed.length }, `${rest.length} more`);
  }
  for (const row of [...rest, ...listed.toReversed()]) {
    const position = listed.indexOf(row);
    const group = series(svg, row, position < 0 ? "rest" : row.kind);
    if (best.includes(row)) group.style.color = `var(--c${position})`;
    const points = row.curve.map((value, at) => `${x(at / (row.curve.length - 1))},${y(value)}`);
    shape(group, "polyline", { class: "curve", points: points.join(" ") });
    if (position < 0) entry(group, listed.length + 1, row.name, "spare");
    else entry(group, position, row.name);
  }
}
