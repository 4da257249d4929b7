// Sorting, filtering, and choosing what is drawn. Without this, the page still has its tables.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const control = (id) => document.getElementById(id);
const numbers = (cell) => cell.dataset.v?.split(" ").map(Number);

// `random` always stays, since no score means anything without it.
function wanted(name) {
  const words = control("explainers").value.toLowerCase().split(/[\s,]+/).filter(Boolean);
  return !words.length || name === "random" || words.some((w) => name.toLowerCase().includes(w));
}

function sort(header, descending = "descending" in header.dataset) {
  const table = header.closest("table");
  for (const other of all("th[aria-sort]", table)) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const sign = descending ? -1 : 1;
  const value = (row) => numbers(row.cells[header.cellIndex])?.[0];
  // The ground truth is no rival, and comes last, after the rows without a value.
  const last = (row) => 2 * row.classList.contains("truth") + (value(row) === undefined);
  const byName = (a, b) => sign * a.dataset.name.localeCompare(b.dataset.name);
  const byValue = (a, b) => last(a) - last(b) || sign * (value(a) - value(b)) || 0;
  const body = table.tBodies[0];
  body.append(...[...body.rows].sort(header.cellIndex ? byValue : byName));
}

class Results {
  constructor(section) {
    this.section = section;
    this.title = section.querySelector(".title");
    this.charts = section.querySelector(".charts");
    this.rows = all(".scores tbody tr", section); // in the order of the charts' data
    this.headers = all("th[data-metric]", section);
    this.metric = this.headers[0];
  }

  header(metric) {
    return this.headers.find((header) => header.dataset.metric === metric);
  }

  draw() {
    if (!this.charts || this.section.hidden) return;
    const { seconds, fronts, curved, curves } = JSON.parse(this.charts.dataset.charts);
    const scored = (header) =>
      this.rows.flatMap((row, index) => {
        const [mean, low, high] = numbers(row.cells[header.cellIndex]) ?? [];
        if (row.hidden || mean === undefined) return [];
        const front = fronts[header.dataset.metric].indexOf(index);
        const about = { name: row.dataset.name, kind: row.className, seconds: seconds[index] };
        return { ...about, mean, low, high, front, curve: curves[index] };
      });
    this.charts.replaceChildren();
    const { dataset } = this.metric;
    drawFront(this.charts, scored(this.metric), dataset.metric, "descending" in dataset);
    if (curved) {
      const rows = scored(this.header(curved)).filter((row) => row.curve);
      drawCurves(this.charts, rows.sort((a, b) => b.mean - a.mean), curved);
    }
  }

  light(name) {
    for (const group of all(".charts [data-name]", this.section)) {
      group.classList.toggle("lit", group.dataset.name === name);
    }
  }
}

const results = all(".results").map((section) => new Results(section));

function chooseMetric() {
  const metric = control("metric").value;
  for (const part of all(".standings")) part.hidden = part.dataset.metric !== metric;
  for (const one of results) {
    one.metric = one.header(metric) ?? one.headers[0];
    if (!one.metric) continue;
    // To the front, since in a wide table its column may be out of sight.
    const index = one.metric.cellIndex;
    if (index > 1) for (const row of one.metric.closest("table").rows) row.cells[0].after(row.cells[index]);
    sort(one.metric);
  }
}

function filter() {
  for (const part of all("tr[data-name], figure[data-name]")) part.hidden = !wanted(part.dataset.name);
  const [dataset, model] = [control("dataset").value, control("model").value];
  for (const one of results) {
    const own = one.title.dataset;
    one.section.hidden = !["", own.dataset].includes(dataset) || !["", own.model].includes(model);
    one.draw();
  }
  // Whoever asks for one dataset should not have to scroll past the ranks of all.
  for (const section of all("#ranks, #setbacks")) section.hidden = Boolean(dataset);
  control("nothing").hidden = !results.length || results.some((one) => !one.section.hidden);
}

function showExhibit(gallery) {
  const chosen = Number(gallery.querySelector("input:checked").value);
  all(".exhibit", gallery).forEach((exhibit, index) => {
    exhibit.hidden = index !== chosen;
    if (gallery.open && !exhibit.hidden) {
      all("figure[data-nodes]:not(:has(svg))", exhibit).forEach(drawPicture);
    }
  });
}

function offer(id, values) {
  for (const value of new Set(values)) control(id).add(new Option(value, value));
}

offer("metric", all("[data-metric]").map((part) => part.dataset.metric));
offer("dataset", results.map((one) => one.title.dataset.dataset));
offer("model", results.map((one) => one.title.dataset.model).sort());
control("controls").hidden = false;
control("controls").addEventListener("input", ({ target }) => {
  if (target.id === "theme") return void (document.documentElement.style.colorScheme = target.value);
  if (target.id === "metric") chooseMetric();
  filter();
});

for (const button of all("th > button")) {
  const header = button.parentElement;
  button.addEventListener("click", () => {
    const order = header.getAttribute("aria-sort");
    sort(header, order ? order === "ascending" : undefined);
    const one = results.find(({ headers }) => headers.includes(header));
    if (one) {
      one.metric = header;
      one.draw();
    }
  });
}
for (const link of all(".place a")) {
  link.addEventListener("click", () => {
    control("model").value = "";
    filter();
  });
}
for (const one of results) {
  one.section.addEventListener("pointerover", ({ target }) => {
    one.light(target.closest("[data-name]")?.dataset.name);
  });
}
for (const gallery of all(".gallery")) {
  for (const event of ["toggle", "input"]) gallery.addEventListener(event, () => showExhibit(gallery));
  showExhibit(gallery);
}
// A document is compared passage by passage, so its copies scroll together.
for (const text of all(".document")) {
  text.addEventListener("scroll", () => {
    if (!text.matches(":hover, :focus")) return;
    for (const other of all(".document", text.closest(".figures"))) {
      if (other !== text) other.scrollTop = text.scrollTop;
    }
  });
}

chooseMetric();
filter();
