const charts = [...document.querySelectorAll(".chart")];
// In pixels. With its title, a chart of this size fits on a sheet of A4 or Letter.
const PRINTED_WIDTH = 660, MOST_PRINTED_HEIGHT = 820;

function element(parent, tag, text, className) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text ?? "", className: className ?? "" }));
}

// Plotly's texts are escaped as HTML.
function unescaped(text) {
  return String(text).replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
}

function shown(value, axis) {
  if (typeof value != "number") return value == null ? "–" : unescaped(value);
  const share = axis.tickformat?.endsWith("%");
  const digits = Math.abs(value) < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 };
  return (share ? 100 * value : value).toLocaleString("en", digits) + (share ? "%" : axis.unit ? ` ${axis.unit}` : "");
}

// A table for each set of series that have the same places and the same axis.
function listValues(details, { data, layout }) {
  const groups = new Map();
  for (const trace of data.filter(trace => trace.hoverinfo != "skip")) {
    const [along, up] = [layout.xaxis, layout[`yaxis${(trace.yaxis ?? "y").slice(1)}`]];
    const series = trace.orientation == "h"
      ? { name: trace.name, places: trace.y, values: trace.x, along: up, up: along }
      : { name: trace.name, places: trace.customdata ?? trace.x, values: trace.y, along, up };
    const key = JSON.stringify([series.places, trace.yaxis]);
    groups.set(key, [...(groups.get(key) ?? []), series]);
  }
  const most = details.clientWidth < 600 ? 2 : 8;
  const parts = group => Array.from({ length: Math.ceil(group.length / most) }, (_, n) => group.slice(n * most, (n + 1) * most));
  for (const group of [...groups.values()].flatMap(parts)) {
    const [{ places, along, up }] = group;
    const table = element(element(details, "div", "", "table"), "table");
    element(table, "caption", up.title.text.replace("<br>", " "));
    const head = table.createTHead().insertRow(), body = table.createTBody();
    element(head, "th", unescaped(along.title.text));
    for (const series of group) element(head, "th", unescaped(series.name), "figure");
    places.forEach((place, index) => {
      const row = body.insertRow();
      element(row, "td", shown(place, {}));
      for (const series of group) element(row, "td", shown(series.values[index], { ...up, unit: up.unit.length < 4 && up.unit }), "figure");
    });
  }
}

function zoomTogether(chart, change) {
  if (!Object.keys(change).some(key => key.startsWith("xaxis."))) return;
  const range = [...chart.layout.xaxis.range];
  for (const other of charts.filter(each => each.classList.contains("linked"))) {
    if (String(other.layout.xaxis.range) != String(range)) Plotly.relayout(other, { "xaxis.range": [...range] });
  }
}

for (const chart of charts) {
  const source = chart.firstElementChild.textContent;
  const { data, layout } = JSON.parse(source);
  const narrow = chart.clientWidth < 600;
  // Under a finger, a drag must scroll the page and not zoom the chart.
  const touched = narrow || matchMedia("(pointer: coarse)").matches;
  if (narrow) layout.shapes?.forEach(shape => { if (shape.y0 >= 1 && shape.type == "rect") shape.label.font.size = 7; });
  if (chart.classList.contains("linked")) {
    for (const key in layout) if (key.startsWith("yaxis")) layout[key].fixedrange = true;
  }
  Plotly.newPlot(chart, data, touched ? { ...layout, dragmode: false } : layout, {
    responsive: true, displaylogo: false, displayModeBar: touched ? false : "hover", doubleClick: "reset",
    modeBarButtons: [["resetScale2d", "toImage"]],
  });
  if (chart.classList.contains("linked")) chart.on("plotly_relayout", change => zoomTogether(chart, change));
  const details = chart.nextElementSibling;
  details.addEventListener("toggle", () => listValues(details, JSON.parse(source)), { once: true });
}

let folded = [], narrowed = [];
const heights = new Map(charts.map(chart => [chart, chart.layout.height]));
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not(.values, [open])")];
  narrowed = [...document.querySelectorAll(".table input:not(:checked)")];
  folded.forEach(details => { details.open = true; });
  narrowed.forEach(box => { box.checked = true; });
  charts.forEach(chart => Plotly.relayout(chart, { width: PRINTED_WIDTH, height: Math.min(heights.get(chart), MOST_PRINTED_HEIGHT) }));
});
addEventListener("afterprint", () => {
  folded.forEach(details => { details.open = false; });
  narrowed.forEach(box => { box.checked = false; });
  charts.forEach(chart => Plotly.relayout(chart, { width: null, autosize: true, height: heights.get(chart) }));
});
