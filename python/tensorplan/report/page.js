// The text around the charts, and what the pointer and keys do. Names enter the document only as text nodes.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
  return parent;
}

const pairs = (rows) => rows.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]);

function legend(entries) {
  return entries.map(([name, variable]) => {
    const swatch = element("i");
    swatch.style.color = `var(${variable})`;
    return element("li", "", swatch, name);
  });
}

function barRow(tag, label, bytes, whole, variable, depth = 0) {
  const share = bytes / Math.max(whole, 1);
  const cells = [element("span", "", ...label), element("span", "bar"), element("span", "", formatBytes(bytes))];
  const row = element(tag, "row", ...cells, element("span", "quiet", percent(share)));
  const variables = { "--share": `${100 * share}%`, "--fill": `var(${variable})`, "--depth": Math.min(depth, 8) };
  for (const [name, value] of Object.entries(variables)) row.style.setProperty(name, value);
  row.title = plural(bytes, "byte");
  return row;
}

function arenaNote() {
  if (atLeast) return "incomplete: some tensors have no bound";
  if (plan.arena === plan.bound) return "equal to the lower bound: no order needs less";
  const over = plan.arena / Math.max(plan.bound, 1) - 1;
  return `${over < 0.001 ? "under 0.1%" : `${(100 * over).toFixed(1)}%`} over the lower bound`;
}

function budgetNote() {
  const spare = plan.budget - resident;
  const counted = plan.overhead ? `with ${formatBytes(plan.overhead)} for TFLite Micro, ` : "";
  if (spare < 0) return `${counted}the footprint is ${atLeast}${formatBytes(-spare)} over it`;
  return atLeast ? "an incomplete plan is not sure to fit" : `${counted}${formatBytes(spare)} to spare`;
}

// A tile whose figure reads the same as an earlier one's says nothing new, and is left out.
function showFigures() {
  const against = (ours, theirs) => (theirs > ours ? `this plan's is ${percent(1 - ours / theirs)} lower` : "this plan's is higher");
  const filePeak = plan.fileLive && greatest(plan.fileLive);
  const figures = [
    ["Arena", plan.arena, arenaNote(), atLeast],
    ["Peak live", plan.peak, `at step ${count(peakStep)}`, atLeast],
    ["Lower bound", plan.bound, "no order needs less", ""],
    ["Peak in the file's order", filePeak, against(plan.peak, filePeak), atLeast],
    ["Arena before", plan.before?.arena ?? null, against(plan.arena, plan.before?.arena), ""],
    ["Footprint", plan.footprint.total, "with weights, state and inputs", atLeast],
  ].filter((it) => it[1] !== null);
  const tiles = figures.filter((it, at) => figures.findIndex((other) => formatBytes(other[1]) === formatBytes(it[1])) === at);
  if (plan.budget !== null) tiles.push(["Budget", plan.budget, budgetNote(), ""]);
  fill(byId("figures"), tiles.map(([name, bytes, note, prefix]) => {
    const value = element("dd", "", prefix + formatBytes(bytes), element("small", "", note));
    value.title = plural(bytes, "byte");
    return element("div", "", element("dt", "", name), value);
  }));
}

function showPeak() {
  const rows = (shares) => shares.map(([name, bytes]) => barRow("div", [name], bytes, plan.peak, "--plan"));
  byId("peak").hidden = !plan.byOperator.length;
  byId("by-module").parentNode.hidden = !plan.byModule.length;
  fill(byId("by-module"), rows(plan.byModule));
  fill(byId("by-operator"), rows(plan.byOperator));
}

function showFacts() {
  const { footprint, warnings } = plan;
  const about = ["Memory plan", plural(plan.steps.length, "step"), plural(buffers.length, "buffer"), plan.producer];
  byId("subtitle").textContent = about.filter(Boolean).join(" \u00b7 ");
  byId("warnings").hidden = !warnings.length;
  byId("warnings").firstChild.textContent = plural(warnings.length, "warning");
  fill(byId("warnings").lastChild, warnings.map((it) => element("li", "", it)));
  byId("incomplete").hidden = !atLeast;
  fill(byId("incomplete").lastElementChild, pairs(plan.needsBounds.map(([size, node]) => [size, node && `made by ${node}`])));
  const lines = [
    ["this plan", "--plan"],
    otherLive && [plan.before ? "before, stretched to these steps" : "the file's order", "--file"],
    drawsBudget && ["what the budget leaves for the arena", "--budget"],
    ["lower bound", "--bound"],
  ];
  fill(byId("live-legend"), legend(lines.filter(Boolean)));
  const parts = ["weights", "precomputed", "state", "inputs", "outputs", "arena"].filter((it) => footprint[it]);
  fill(byId("footprint"), parts.map((it) => barRow("div", [it], footprint[it], footprint.total, "--plan")));
  if (footprint.presumed_tied) {
    byId("footprint-note").append(` Nor are ${formatBytes(footprint.presumed_tied)} of weights that seem to be tied.`);
  }
  fill(byId("sizes"), pairs(plan.sizes));
  fill(byId("options"), pairs(plan.options));
  if (plan.fromExample.length) byId("from-example").textContent = `Taken from the example: ${plan.fromExample.join(", ")}.`;
}

// The rows below a module, largest first. A module's own rows are made when it is opened.
function moduleRows(module, whole, depth) {
  const inside = [...module.children.values(), ...module.buffers].sort((a, b) => b.bytes - a.bytes);
  return inside.map((item) => {
    if (!item.children) {
      return barRow("div", [item.name, " ", element("small", "", item.type)], item.bytes, whole, item.colour, depth);
    }
    let name = item.name;
    while (item.children.size === 1 && !item.buffers.length) {
      [item] = item.children.values();
      name += `.${item.name}`;
    }
    const branch = element("details", "", barRow("summary", name.split(/(?<=\.)/).flatMap((part) => [part, element("wbr")]), item.bytes, whole, "--quiet", depth));
    const expand = () => branch.childElementCount > 1 || branch.append(fill(element("div"), moduleRows(item, whole, depth + 1)));
    branch.addEventListener("toggle", expand);
    if (item.bytes >= whole / 5 && depth < 6 && item.children.size + item.buffers.length <= 8) {
      expand();
      branch.open = true;
    }
    return branch;
  });
}

function pick(step) {
  view.picked = clamp(step, 0, stepCount - 1);
  const [tree, atPeak] = [moduleTree(view.picked), view.picked === peakStep];
  byId("picked").textContent = `Tensors live at ${atPeak ? "the peak" : "this step"}: ${formatBytes(tree.bytes)}`;
  byId("picked-node").textContent = [`Step ${count(view.picked)}`, ...(plan.steps[view.picked] ?? [])].filter(Boolean).join(" \u00b7 ");
  byId("to-peak").disabled = atPeak;
  fill(byId("modules"), moduleRows(tree, tree.bytes, 0));
  redraw();
}

function tipRows({ step, buffer }) {
  const exact = (bytes) => (bytes < 1024 ? formatBytes(bytes) : `${formatBytes(bytes)} (${count(bytes)})`);
  if (buffer) {
    return [buffer.name, [
      ["type", buffer.type], ["size", exact(buffer.bytes)], ["offset", exact(buffer.offset)],
      ["steps", [...new Set([buffer.first, buffer.last])].map(count).join(" to ")], ["node", buffer.node !== buffer.name && buffer.node],
      ["operator", buffer.op], ["module", buffer.module], ["overwrites", buffers[buffer.donor]?.name], ["note", buffer.notes],
    ]];
  }
  const [node, op, module] = plan.steps[step] ?? [];
  return [`Step ${count(step)}`, [
    ["node", node], ["operator", op], ["module", module], ["live", exact(plan.live[step] ?? 0)],
    ["in the file's order", plan.fileLive && exact(plan.fileLive[step] ?? 0)],
    ["before", plan.before && exact(plan.before.live[Math.floor(((step + 0.5) * plan.before.live.length) / stepCount)] ?? 0)],
  ]];
}

function hover(chart, point) {
  const tip = byId("tip");
  view.hover = point?.inside ? { step: Math.floor(point.step), buffer: chart.bufferAt?.(point) } : null;
  tip.hidden = !view.hover;
  if (view.hover) {
    const [title, rows] = tipRows(view.hover);
    fill(tip, [element("strong", "", title), element("dl", "pairs", ...pairs(rows.filter((row) => row[1])))]);
    const beside = (at, size, room) => `${Math.max(at + 14 + size < room ? at + 14 : at - 14 - size, 4)}px`;
    tip.style.left = beside(point.x, tip.offsetWidth, document.documentElement.clientWidth);
    tip.style.top = beside(point.y, tip.offsetHeight, innerHeight);
  }
  redraw();
}

let frame = 0;
function redraw() {
  frame ||= requestAnimationFrame(draw);
}

function draw() {
  frame = 0;
  liveChart.draw();
  mapChart.draw();
  const shown = mapChart.visible().filter(isFound).length;
  byId("shown").textContent = `${count(shown)} of ${plural(buffers.length, "buffer")} ${view.query ? "found" : "drawn"}.`;
  byId("zoom-reset").disabled = view.steps[1] - view.steps[0] >= stepCount && view.offsets[1] - view.offsets[0] >= arenaTop;
}

// Shows these ranges, moved and widened as far as it takes to stay inside the plan.
function show(steps, offsets = view.offsets) {
  const fit = ([a, b], least, whole) => {
    const span = Math.min(Math.max(Math.abs(b - a), least), whole);
    const from = clamp((a + b - span) / 2, 0, whole - span);
    return [from, from + span];
  };
  Object.assign(view, { steps: fit(steps, 4, stepCount), offsets: fit(offsets, 64, arenaTop) });
  redraw();
}

const scaled = (range, factor, centre) => range.map((it) => centre + (it - centre) * factor);
const showAll = () => show([0, stepCount], [0, arenaTop]);

function zoom(factor) {
  const centre = clamp(view.picked + 0.5, ...view.steps);
  show(scaled(view.steps, factor, centre), scaled(view.offsets, Math.max(factor, 1), (view.offsets[0] + view.offsets[1]) / 2));
}

function goTo(step) {
  pick(step);
  const shift = Math.min(view.picked - view.steps[0], 0) + Math.max(view.picked + 1 - view.steps[1], 0);
  show(view.steps.map((it) => it + shift));
}

function listen(chart) {
  const on = (name, handler, options) => chart.canvas.addEventListener(name, handler, options);
  on("pointerdown", (event) => {
    if (event.button !== 0) return;
    chart.canvas.setPointerCapture(event.pointerId);
    view.drag = { chart, from: chart.locate(event), pans: event.shiftKey };
  });
  on("pointermove", (event) => {
    const [point, { drag }] = [chart.locate(event), view];
    if (drag?.pans) {
      const moved = (range, key) => range.map((it) => it + drag.from[key] - point[key]);
      show(moved(view.steps, "step"), chart === mapChart ? moved(view.offsets, "byte") : view.offsets);
    } else if (drag && Math.hypot(point.x - drag.from.x, point.y - drag.from.y) > 5) {
      drag.to = point;
    }
    hover(chart, drag ? null : point);
  });
  on("pointerup", () => {
    if (!view.drag) return;
    const { from, to, pans } = view.drag;
    view.drag = null;
    if (to) {
      show([from.step, to.step], chart.isFlat(from, to) ? view.offsets : [from.byte, to.byte]);
    } else if (!pans && from.inside) {
      pick(Math.floor(from.step));
      hover(chart, from);
    }
  });
  on("pointercancel", () => hover(chart, (view.drag = null)));
  // A finger leaves as soon as it lifts, and the details of what it tapped should stay.
  on("pointerleave", (event) => event.pointerType === "touch" || hover(chart, null));
  on("dblclick", showAll);
  on("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const [point, factor] = [chart.locate(event), Math.exp(clamp(event.deltaY, -40, 40) / 120)];
    show(scaled(view.steps, factor, point.step), chart === mapChart ? scaled(view.offsets, factor, point.byte) : view.offsets);
  }, { passive: false });
  on("keydown", (event) => {
    const keys = { ArrowLeft: () => goTo(view.picked - 1), ArrowRight: () => goTo(view.picked + 1), "+": () => zoom(0.5), "-": () => zoom(2), Escape: showAll };
    if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
  new ResizeObserver(redraw).observe(chart.canvas);
}

function recolour() {
  fill(byId("map-legend"), legend(colourBy(byId("colour").value)));
  pick(view.picked);
}

function setDark(dark) {
  document.documentElement.classList.toggle("dark", dark);
  redraw();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setDark(prefersDark.matches);
byId("theme").onclick = () => setDark(!document.documentElement.classList.contains("dark"));
byId("zoom-in").onclick = () => zoom(0.5);
byId("zoom-out").onclick = () => zoom(2);
byId("zoom-reset").onclick = showAll;
byId("to-peak").onclick = () => goTo(peakStep);
byId("colour").onchange = recolour;
byId("find").oninput = ({ target }) => {
  view.query = target.value.trim().toLowerCase();
  redraw();
};
addEventListener("scroll", () => hover(mapChart, null));
[liveChart, mapChart].forEach(listen);
setDark(prefersDark.matches);
showFigures();
showPeak();
showFacts();
recolour();
draw();
