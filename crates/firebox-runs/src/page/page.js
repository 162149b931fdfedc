"use strict";

const MOST_VALUES = 8;

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const data = JSON.parse(byId("data").textContent);
// In the order of the runs, however the table is sorted.
const rows = all("tbody tr");
const box = (row) => row.querySelector("input");
const isShown = (run) => !rows[run].hidden && box(rows[run]).checked;

function setOnShapes(className, isSetFor) {
  rows.forEach((_, run) => all(`svg .r${run}`).forEach((shape) => shape.classList.toggle(className, isSetFor(run))));
}

function filter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" ");
    row.hidden = !words.every((word) => text.includes(word));
  }
  setOnShapes("off", (run) => !isShown(run));
  byId("count").value = `${rows.filter((_, run) => isShown(run)).length} of ${rows.length} shown`;
}

// Numbers come before texts, and what is missing comes last in both directions.
function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  all("th").forEach((other) => other.removeAttribute("aria-sort"));
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const keyed = rows.map((row) => {
    const { textContent: text, dataset } = row.cells[heading.cellIndex];
    const number = Number(dataset.number?.replace("inf", "Infinity"));
    return { row, text, number, kind: !Number.isNaN(number) ? 0 : text && !dataset.number ? 1 : 2 };
  });
  const within = (a, b) => (a.kind ? a.text.localeCompare(b.text, "en", { numeric: true }) : a.number - b.number);
  keyed.sort((a, b) => a.kind - b.kind || sign * within(a, b));
  document.querySelector("tbody").append(...keyed.map(({ row }) => row));
}

// Lists each shown curve's value at the step nearest to the pointer, for the curves nearest to it.
function showValues(figure, event) {
  const svg = event.target.closest("svg");
  hideValues();
  if (!svg) return;
  const pointer = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  const [left, top, right, bottom] = JSON.parse(svg.dataset.frame);
  const [[first, last], [low, high, isLogarithmic]] = [svg.dataset.x, svg.dataset.y].map((text) => JSON.parse(text));
  const step = first + ((last - first) * (pointer.x - left)) / (right - left);
  const height = (value) => bottom - ((bottom - top) * ((isLogarithmic ? Math.log10(value) : value) - low)) / (high - low);

  const curves = data.families[figure.dataset.family].filter((curve) => isShown(curve.run));
  const found = curves.map(({ run, metric, steps, values }) => {
    const index = steps.reduce((best, at, index) => (Math.abs(at - step) < Math.abs(steps[best] - step) ? index : best), 0);
    const across = ((right - left) * (steps[index] - step)) / (last - first);
    const distance = Math.hypot(across, height(values[index]) - pointer.y || 0);
    return { run, metric, step: steps[index], value: values[index], distance };
  });
  const nearest = found.sort((a, b) => a.distance - b.distance).slice(0, MOST_VALUES);
  if (nearest.length === 0) return;

  const list = byId("values");
  list.replaceChildren(...nearest.sort((a, b) => b.value - a.value).map(({ run, metric, step, value }) => {
    const textContent = `${value}  ${data.runs[run]}, ${metric} at step ${step}`;
    return Object.assign(document.createElement("div"), { className: `r${run}`, textContent });
  }));
  list.hidden = false;
  list.style.left = "0";
  list.style.left = `${Math.max(0, Math.min(event.clientX + 16, innerWidth - list.offsetWidth - 20))}px`;
  list.style.top = `${Math.max(0, Math.min(event.clientY + 16, innerHeight - list.offsetHeight))}px`;
  const cursor = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
  cursor.setAttribute("class", "cursor");
  cursor.setAttribute("d", `M${Math.min(Math.max(pointer.x, left), right)} ${top}V${bottom}`);
}

function hideValues() {
  byId("values").hidden = true;
  all(".cursor").forEach((cursor) => cursor.remove());
}

byId("filter").oninput = filter;
byId("all").onchange = ({ target }) => {
  rows.forEach((row) => (box(row).checked = target.checked));
  filter();
};
byId("log").onchange = ({ target }) => document.querySelector(".charts").classList.toggle("logarithmic", target.checked);
byId("metric")?.addEventListener("change", ({ target }) => {
  all(".scatters").forEach((charts, index) => (charts.hidden = index !== target.selectedIndex));
});
all("th button").forEach((button) => (button.onclick = () => sortBy(button.parentElement)));
rows.forEach((row, run) => {
  box(row).onchange = filter;
  row.onpointerenter = () => setOnShapes("dimmed", (other) => other !== run && isShown(run));
  row.onpointerleave = () => setOnShapes("dimmed", () => false);
});
for (const figure of all("figure[data-family]")) {
  figure.onpointermove = figure.onpointerdown = (event) => showValues(figure, event);
  // A finger that is lifted leaves the values to be read.
  figure.onpointerleave = (event) => event.pointerType === "touch" || hideValues();
}
addEventListener("scroll", hideValues);
filter();
