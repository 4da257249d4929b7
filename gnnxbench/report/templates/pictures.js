// A graph or a molecule, shaded by one explainer. In a sketch, a line is about 20 long.

function drawPicture(figure) {
  const { places, ends, symbols, target } = JSON.parse(figure.closest("[data-sketch]").dataset.sketch);
  const [xs, ys] = [0, 1].map((axis) => places.map((place) => place[axis]));
  const span = (values) => Math.max(...values) - Math.min(...values);
  const middle = (values) => (Math.max(...values) + Math.min(...values)) / 2;
  const width = Math.max(span(xs) + 22, ((span(ys) + 22) * 4) / 3, 100);
  const height = (width * 3) / 4;
  const viewBox = [middle(xs) - width / 2, middle(ys) - height / 2, width, height].join(" ");
  const svg = shape(figure, "svg", { viewBox, role: "img", "aria-label": figure.textContent });
  // About a pixel, so that lines look alike however large the graph is.
  const unit = width / 200;
  const radius = symbols ? 6.5 : Math.min(5, unit * (places.length > 30 ? 3.2 : 4.5));

  const shades = [...figure.dataset.lines].map(Number);
  for (const line of [...ends.keys()].sort((a, b) => shades[a] - shades[b])) {
    const [[x1, y1], [x2, y2]] = ends[line].map((node) => places[node]);
    const thickness = unit * (0.7 + 0.33 * shades[line]);
    const style = `--share:${Math.min(100, 14 * shades[line])}%`;
    shape(svg, "line", { x1, y1, x2, y2, style, "stroke-width": thickness });
  }
  places.forEach(([cx, cy], node) => {
    const shade = Number(figure.dataset.nodes[node]);
    const style = `--share:${11 * shade}%`;
    shape(svg, "circle", { cx, cy, r: radius, style, "stroke-width": 0.8 * unit });
    const lettering = { class: shade > 5 ? "deep" : "", x: cx, y: cy, "font-size": 8.5 };
    if (symbols) shape(svg, "text", lettering, symbols[node]);
  });
  if (Number.isInteger(target)) {
    const [cx, cy] = places[target];
    shape(svg, "circle", { class: "target", cx, cy, r: radius + 2 * unit, "stroke-width": 1.5 * unit });
  }
}
