// Makes the report interactive. measurements/kit/charts.py describes the charts and cards that it is given.
// Text reaches the page only through textContent, and Plotly only through plain().

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function unpacked(script) {
  const text = atob(script.textContent), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

// Plotly reads a few HTML tags in its labels.
const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const shortened = (text, most = 28) => plain(text.length > most ? `${text.slice(0, most - 1)}…` : text);
const number = (value) => (value === null ? "–" : String(Number.isInteger(value) ? value : +value.toPrecision(5)));
const finite = (values) => values.filter(Number.isFinite);
const extent = (values) => values.reduce(([a, b], v) => [Math.min(a, v), Math.max(b, v)], [Infinity, -Infinity]);

if (byId("library")) document.head.append(element("script", { textContent: await unpacked(byId("library")) }));
const sweep = JSON.parse(await unpacked(byId("sweep")));
const colourIndex = (n) => (n < 0 ? n : n % (sweep.colours.length - 2)) + 2;
const colour = (n) => (Array.isArray(n) ? n.map(colour) : sweep.colours[colourIndex(n)]);

// Charts

function plot(target, traces, layout, listeners = {}) {
  const common = {
    font: { family: "system-ui, sans-serif", size: 12 },
    margin: { l: 10, r: 24, t: 28, b: 10 },
    legend: { orientation: "h", xref: "container", x: 0, yref: "container", y: 0, yanchor: "bottom" },
    hovermode: "closest",
  };
  const modeBarButtons = [["zoom2d", "pan2d", "resetScale2d"]];
  const drawn = Plotly.react(target, traces, { ...common, ...layout }, { responsive: true, displaylogo: false, modeBarButtons });
  for (const [event, listener] of Object.entries(listeners)) {
    target.removeAllListeners(event);
    target.on(event, listener);
  }
  return drawn;
}

function axisLayout({ label, log, ticks, places }) {
  const named = ticks && { tickvals: places ?? [...ticks.keys()], ticktext: ticks.map((tick) => shortened(tick)) };
  const title = { text: shortened(label, 48), standoff: 6 };
  const scale = log ? { type: "log", tickformat: ".4~g", minorloglabels: "complete", nticks: 4 } : { type: "linear", exponentformat: "e" };
  return { title, ...scale, tickmode: ticks ? "array" : "auto", automargin: true, zeroline: false, ...named };
}

// A setting's ticks are its own values, where these are few.
function settingLayout({ axis, values, texts }) {
  const own = new Map(values.map((value, cell) => [value, shortened(texts[cell])]));
  return { ...axisLayout(axis), ...(own.size <= 10 && { tickmode: "array", tickvals: [...own.keys()], ticktext: [...own.values()] }) };
}

const reading = (axis, value) => (axis.label ? `${plain(axis.label)}: ${plain(axis.ticks?.[value] ?? number(value))}` : "");
const interval = ({ low, high }, i) => (low && low[i] !== high[i] ? ` [${number(low[i])}, ${number(high[i])}]` : "");

function errorBars(values, { low, high }) {
  const distances = (ends) => ends.map((end, i) => (end === null ? null : Math.abs(end - values[i])));
  return low && { array: distances(high), arrayminus: distances(low), color: "#222", thickness: 1, width: 0 };
}

function markTraces(marks, chart) {
  const { kind, x, y, low, high } = marks, color = colour(marks.colour);
  const hovertext = marks.text?.map(plain) ?? x.map((_, i) => [
    plain(marks.name),
    marks.members ? `member ${marks.members[i]}` : "",
    reading(chart.x, x[i]),
    reading(chart.y, y[i]) + interval(marks, i),
  ].filter(Boolean).join("<br>"));
  const trace = { x, y, hovertext, hoverinfo: hovertext.some(Boolean) ? "text" : "skip", name: shortened(marks.name), showlegend: Boolean(marks.name) };
  trace.customdata = x.map((_, i) => ({ card: marks.cards?.[i], member: marks.members?.[i] }));
  if (kind === "bars") return [{ ...trace, type: "bar", marker: { color }, error_y: errorBars(y, marks) }];
  if (kind === "points") {
    const marker = { color, opacity: 1, size: marks.size ?? (x.length > 50 ? 6 : 11), line: { color: "white", width: x.length > 300 ? 0 : 1 } };
    return [{ ...trace, mode: "markers", marker, cliponaxis: chart.images.length > 0 }];
  }
  const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip", showlegend: false };
  const band = low ? [{ ...edge, y: low }, { ...edge, y: high, fill: "tonexty", fillcolor: `${color}38` }] : [];
  return [...band, { ...trace, mode: "lines", line: { color, width: 1.6 } }];
}

function imageTrace(image, chart) {
  const { x, y, values, labels } = image, mapped = (change) => values.map((row) => row.map((v) => (v === null ? null : change(v))));
  const position = (name, axis) => (axis.ticks ? "" : `<br>${plain(axis.label).replaceAll("%", "&#37;")}: %{${name}:.6~g}`);
  const hovertemplate = `%{text}${position("x", chart.x)}${position("y", chart.y)}<extra></extra>`;
  const trace = { type: "heatmap", x, y, hovertemplate, hoverongaps: false };
  if (labels) {
    const last = sweep.colours.length - 1, names = Object.fromEntries(Object.entries(labels).map(([v, [name]]) => [v, plain(name)]));
    const colorscale = sweep.colours.map((each, i) => [i / last, each]);
    return { ...trace, z: mapped((v) => colourIndex(labels[v][1])), text: mapped((v) => names[v]), colorscale, zmin: 0, zmax: last, showscale: false };
  }
  const title = { text: `${image.log ? "log₁₀ of " : ""}${shortened(image.name)}`, side: "right" }, name = plain(image.name);
  const z = image.log ? mapped(Math.log10) : values;
  return { ...trace, z, text: mapped((v) => `${name}: ${v}`), colorscale: "Viridis", colorbar: { title, thickness: 12 } };
}

// The range of an axis that an image fills, which a path that leaves the image must not widen.
function filled(centres, log) {
  const [first, last] = [centres[0], centres.at(-1)].map((value) => (log ? Math.log10(value) : value));
  const half = (last - first) / (centres.length - 1) / 2 || 0.5;
  return { range: [first - half, last + half], showgrid: false };
}

function clicked(chart, { curveNumber, pointNumber, customdata }) {
  const image = chart.images[curveNumber];
  if (!image) return customdata ?? {};
  const [row, column] = pointNumber, value = image.values[row][column];
  const member = (row * image.x.length + column) * image.members_each + (image.offsets?.[row][column] ?? 0);
  const fact = image.labels ? image.labels[value][0] : `${image.name} ${value}`;
  return { card: image.opens_cards ? value : undefined, member: image.members_each ? member : undefined, fact };
}

// Entries in the legend for the first few labels that an image holds.
function labelTraces({ labels, values }) {
  const held = new Set(values.flat()), named = Object.entries(labels).filter(([value]) => held.has(+value));
  return named.slice(0, 8).map(([, [name, number]]) => (
    { x: [null], y: [null], name: shortened(name, 40), showlegend: true, mode: "markers", marker: { color: colour(number), symbol: "square", size: 11 } }));
}

function drawChart(target, chart, overlay = [], onClick = () => {}, chosen = undefined) {
  const [image] = chart.images, xaxis = axisLayout(chart.x), yaxis = axisLayout(chart.y);
  if (image) {
    Object.assign(xaxis, filled(image.x, chart.x.log));
    Object.assign(yaxis, filled(image.y, chart.y.log));
  }
  const traces = [
    ...chart.images.map((each) => imageTrace(each, chart)),
    ...chart.marks.flatMap((marks) => markTraces(marks, chart)),
    ...overlay.flatMap((marks) => markTraces(marks, chart)).map((trace) => ({ ...trace, hoverinfo: "skip", showlegend: false })),
    ...(chart.marks.length ? [] : chart.images.filter((each) => each.labels).flatMap(labelTraces)),
  ];
  const ring = { symbol: "circle-open", size: 15, color: image ? "white" : "black", line: { width: 2.5 } };
  if (chosen) traces.push({ x: [chosen.x], y: [chosen.y], mode: "markers", marker: ring, hoverinfo: "skip", showlegend: false });
  const showlegend = traces.some((trace) => trace.showlegend) && traces.length <= 14;
  const layout = { xaxis, yaxis, showlegend, uirevision: `${byId("cell").value} ${chart.title}` };
  return plot(target, traces, layout, { plotly_click: ({ points }) => onClick(clicked(chart, points[0]), points[0]) });
}

// Tables

function sortKey(text) {
  const value = parseFloat(text.replace("−", "-").replace(/^(-?)inf/, "$1Infinity"));
  return Number.isNaN(value) ? text : value;
}

function sortBy(header) {
  const whole = header.closest(".table"), sign = header.ariaSort === "ascending" ? -1 : 1;
  const rows = [...header.closest("table").tBodies[0].rows].map((row) => [row.dataset.row, sortKey(row.cells[header.cellIndex].textContent)]);
  const order = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : `${a}`.localeCompare(`${b}`, "en", { numeric: true }));
  rows.sort(([, a], [, b]) => (a === "–") - (b === "–") || sign * order(a, b));
  for (const body of whole.querySelectorAll("tbody")) {
    const own = new Map([...body.rows].map((row) => [row.dataset.row, row]));
    body.append(...rows.map(([row]) => own.get(row)));
  }
  for (const other of whole.querySelectorAll("th")) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
}

for (const header of document.querySelectorAll(".table th")) {
  Object.assign(header, { tabIndex: 0, onclick: () => sortBy(header), onkeydown: ({ key }) => key === "Enter" && sortBy(header) });
}
for (const row of document.querySelectorAll("#cells > .cells tr.best")) row.closest(".scroll").scrollTop = row.offsetTop - 300;
for (const form of document.forms) form.onsubmit = (event) => event.preventDefault();

// Comparing the cells

const menu = (texts) => element("select", {}, ...texts.map((text, i) => new Option(text, i)));
const labelled = (text, control) => element("label", {}, `${text} `, Object.assign(control, { ariaLabel: text }));
const labelsOf = (columns) => columns.map((column) => column.axis.label);

function drawScatter(cells, setting, metric) {
  const others = sweep.settings.slice(0, sweep.swept).filter((other) => other !== setting && other.values.some((v, i) => v !== setting.values[i]));
  const lineOf = (cell) => others.map((other) => `${other.axis.label} ${other.texts[cell]}`).join(", ");
  const lines = [...new Set(sweep.names.map((_, cell) => lineOf(cell)))], few = lines.length <= 12;
  const traces = [...Map.groupBy(cells, (cell) => (few ? lineOf(cell) : ""))].map(([name, own]) => {
    own.sort((a, b) => setting.values[a] - setting.values[b]);
    const of = (values) => values && own.map((cell) => values[cell]), y = of(metric.values);
    return {
      x: of(setting.values), y, name: shortened(name, 60), customdata: own,
      mode: few && !setting.axis.ticks ? "lines+markers" : "markers",
      marker: { color: colour(few ? lines.indexOf(name) : 0), size: 8 },
      error_y: errorBars(y, { low: of(metric.low), high: of(metric.high) }),
      hoverinfo: "text",
      hovertext: own.map((cell) => `${plain(sweep.names[cell])}<br>${reading(metric.axis, metric.values[cell])}${interval(metric, cell)}`),
    };
  });
  return plot(byId("scatter"), traces, { xaxis: settingLayout(setting), yaxis: axisLayout(metric.axis) });
}

// Plotly's own parallel coordinates have no log axes and no hover, and need WebGL. So each column gets a real
// axis for its ticks, and the lines are drawn over them on a scale from 0 to 1.
function drawParallel(cells, metric, onSelect) {
  const columns = [...sweep.settings, ...sweep.metrics].filter((column) => finite(column.values).length);
  const layout = {
    xaxis: { range: [-0.5, columns.length - 0.5], side: "top", tickangle: 0, ticklabelstandoff: 10, showgrid: false, zeroline: false, fixedrange: true, automargin: true },
    yaxis: { range: [0, 1], visible: false, fixedrange: true },
    showlegend: false, dragmode: "select",
  };
  layout.xaxis.tickvals = [...columns.keys()];
  layout.xaxis.ticktext = columns.map(({ axis }) => shortened(axis.label, 40).replace(/(.{7,}?[ .])/g, "$1<br>") + (axis.log ? " (log)" : ""));
  const heights = columns.map((column, i) => {
    const { axis, values } = column;
    const scaled = values.map((value) => (value !== null && axis.log ? Math.log10(value) : value));
    const [low, high] = extent(finite(scaled)), margin = 0.05 * (high - low) || 0.5, range = [low - margin, high + margin];
    const whole = !axis.log && high - low < 8 && finite(values).every(Number.isInteger) && { tickmode: "linear", dtick: 1 };
    const position = (i + 0.5) / columns.length;
    layout[`yaxis${i + 2}`] = {
      ...(column.texts ? settingLayout(column) : { ...axisLayout(axis), ...whole }), title: null, range, position, anchor: "free", overlaying: "y",
      showline: true, linecolor: "#888", ticks: "outside", tickfont: { shadow: "auto" }, showgrid: false, fixedrange: true, automargin: false,
    };
    return scaled.map((value) => (value === null ? null : (value - range[0]) / (range[1] - range[0])));
  });
  const RAMP = ["#440154", "#46327e", "#365c8d", "#277f8e", "#1fa187", "#4ac16d", "#a0da39"];
  const level = (cell) => heights[columns.indexOf(metric)]?.[cell] ?? null;
  const shade = (cell) => (level(cell) === null ? "#bbbbbb" : RAMP[Math.floor(level(cell) * RAMP.length)]);
  const traces = [...Map.groupBy(cells, shade)].map(([color, own]) => {
    const along = (value) => own.flatMap((cell) => [...columns.map((column, i) => value(cell, column, i)), null]);
    return {
      x: along((cell, column, i) => i), y: along((cell, column, i) => heights[i][cell]), customdata: along((cell) => cell),
      hovertext: along((cell, column) => `${plain(sweep.names[cell])}<br>${reading(column.axis, column.values[cell])}${interval(column, cell)}`),
      hoverinfo: "text", mode: "lines+markers", line: { color, width: 1.3 }, marker: { color, size: 5 }, opacity: 0.85,
    };
  });
  const anchors = columns.map((_, i) => ({ x: [null], y: [null], yaxis: `y${i + 2}`, hoverinfo: "skip" }));
  byId("parallel").style.minWidth = `${5.5 * columns.length}rem`;
  const selected = (event) => event?.points.length && onSelect(new Set(event.points.map((point) => point.customdata)));
  return plot(byId("parallel"), [...traces, ...anchors], layout, { plotly_selected: selected });
}

function compareCells() {
  const filters = byId("filters"), status = element("output");
  const choices = sweep.settings.map((setting) => {
    const texts = [...new Set(setting.texts)];
    return { setting, texts, control: menu(["any", ...texts]) };
  });
  const bounded = menu(labelsOf(sweep.metrics)), [least, most] = [0, 1].map(() => element("input", { type: "number", step: "any" }));
  const up = menu(labelsOf(sweep.metrics)), across = menu(labelsOf(sweep.settings));
  let boxed = null;

  function update() {
    const { values } = sweep.metrics[bounded.value];
    const within = (value, bound, sign) => bound.value === "" || (value !== null && sign * (value - bound.value) >= 0);
    const cells = [...sweep.names.keys()].filter((cell) =>
      choices.every(({ setting, texts, control }) => control.value === "0" || setting.texts[cell] === texts[control.value - 1]) &&
      within(values[cell], least, 1) && within(values[cell], most, -1) && (!boxed || boxed.has(cell)));
    const kept = new Set(cells);
    for (const row of document.querySelectorAll(".cells tbody tr")) row.classList.toggle("filtered", !kept.has(+row.dataset.row));
    status.value = `${cells.length} of ${sweep.names.length} cells`;
    const select = (chosen) => { boxed = chosen; update(); };
    return Promise.all([drawScatter(cells, sweep.settings[across.value], sweep.metrics[up.value]), drawParallel(cells, sweep.metrics[up.value], select)]);
  }

  const showAll = () => { filters.reset(); boxed = null; update(); };
  filters.append(
    ...choices.map(({ setting, control }) => labelled(setting.axis.label, control)),
    labelled("Keep", bounded), labelled("from", least), labelled("to", most),
    element("button", { type: "button", onclick: showAll }, "Show all"), status,
  );
  byId("axes").append(labelled("Show", up), labelled("against", across));
  const distinct = sweep.settings.map(({ texts }, i) => (i < sweep.swept ? new Set(texts).size : 0));
  across.value = distinct.indexOf(Math.max(...distinct));
  up.value = Math.max(0, sweep.metrics.findIndex(({ axis }) => axis.label.startsWith("validation")));
  filters.oninput = byId("axes").oninput = update;
  filters.hidden = byId("compare").hidden = false;
  return update();
}

// Inside one cell

function writeCommand() {
  const cell = byId("any-cell"), member = byId("any-member");
  cell.max = sweep.members.length - 1;
  member.max = (sweep.members[cell.value] ?? 0) - 1;
  if (!byId("choice").checkValidity()) return;
  byId("whom").textContent = `member ${+member.value} of cell ${+cell.value}`;
  byId("command").lastChild.textContent = `--cell ${+cell.value} --member ${+member.value}`;
}

function chooseMember(cell, member) {
  [byId("any-cell").value, byId("any-member").value] = [cell, member];
  writeCommand();
}

function showCard(card, { member, fact } = {}) {
  const facts = Object.entries(card?.facts ?? {}).map(([name, text]) => element("div", {}, element("dt", {}, name), element("dd", {}, text)));
  const paragraphs = [...(card?.remarks ?? [])];
  if (member !== undefined) paragraphs.unshift(`You chose member ${member}${card || !fact ? "" : `: ${fact}`}. The command below draws it.`);
  byId("card").replaceChildren(...(card ? [element("h3", {}, card.title), element("dl", {}, ...facts)] : []), ...paragraphs.map((text) => element("p", {}, text)));
  for (const old of byId("small").querySelectorAll(".chart")) Plotly.purge(old);
  byId("small").replaceChildren();
  for (const chart of card?.charts ?? []) {
    const target = element("div", { className: "chart" });
    byId("small").append(element("figure", {}, target, element("figcaption", {}, element("b", {}, `${chart.title}. `), chart.caption)));
    drawChart(target, chart);
  }
}

async function exploreCell(script) {
  const cell = +script.dataset.cell, { charts, cards } = JSON.parse(await unpacked(script));
  if (+byId("cell").value !== cell) return; // another was chosen meanwhile
  const tabs = charts.map((chart, i) => element("button", { type: "button", onclick: () => open(i) }, chart.title));
  const before = byId("tabs").querySelector("[aria-pressed=true]")?.textContent;

  function open(tab) {
    const chart = charts[tab];
    function onClick(point, place) {
      const card = cards[point.card], member = point.member ?? card?.member;
      if (member === undefined && !card) return;
      if (member !== undefined) chooseMember(cell, member);
      showCard(card, point);
      drawChart(byId("chart"), chart, card?.overlays[chart.title], onClick, place);
    }
    tabs.forEach((button, i) => { button.ariaPressed = i === tab; });
    byId("caption").replaceChildren(element("b", {}, `${chart.title} of ${script.dataset.name}. `), chart.caption);
    showCard();
    return drawChart(byId("chart"), chart, [], onClick);
  }

  byId("tabs").replaceChildren(...tabs);
  chooseMember(cell, 0);
  if (charts.length) return open(Math.max(0, charts.findIndex((chart) => chart.title === before)));
  window.Plotly?.purge(byId("chart"));
  showCard();
  byId("caption").textContent = "Every member of this cell diverged.";
}

function exploreCells() {
  const scripts = [...document.querySelectorAll("script[data-cell]")], chooser = byId("cell");
  byId("choice").oninput = writeCommand;
  byId("choice").hidden = false;
  byId("unexplored").hidden = scripts.length === sweep.members.filter(Boolean).length;
  if (!scripts.length) return;
  chooser.append(...scripts.toSorted((a, b) => a.dataset.cell - b.dataset.cell).map(({ dataset }) => new Option(dataset.name.replace("cell ", ""), dataset.cell)));
  chooser.value = scripts[0].dataset.cell;
  chooser.onchange = () => exploreCell(scripts.find((script) => script.dataset.cell === chooser.value));
  byId("explorer").hidden = false;
  return chooser.onchange();
}

await Promise.all([sweep.settings.length && sweep.metrics.length && sweep.names.length > 1 && compareCells(), exploreCells()]);
document.body.classList.add("ready");
