// The plan in the form that the page uses, and the sums over it. Nothing here draws.
"use strict";

const byId = (id) => document.getElementById(id);
const plan = JSON.parse(byId("data").textContent);
const stepCount = Math.max(plan.steps.length, 1);
const greatest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const peakStep = Math.max(plan.live.indexOf(greatest(plan.live)), 0);

// What the budget leaves for the arena, once everything else that is resident has had its share.
const resident = plan.footprint.total + plan.overhead;
const arenaBudget = plan.budget === null ? null : plan.budget - (resident - plan.footprint.arena);
const atLeast = plan.needsBounds.length ? "at least " : "";

// A buffer is live from `first` to before `end`. One that is overwritten in place ends as its successor starts.
const buffers = plan.buffers.map(([offset, bytes, first, last, step, donor, name, type, notes]) => {
  const [node, op, module] = plan.steps[step] ?? ["", "", ""];
  const pattern = module.replace(/\d+/g, "*") || "(no module)";
  const text = [name, notes, node, op, module].join("\n").toLowerCase();
  return { offset, bytes, first, last, end: last + 1, donor, name, type, notes, node, op, module, pattern, text };
});
for (const { donor, first } of buffers) {
  if (donor !== null) buffers[donor].end = Math.max(buffers[donor].first, first);
}

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const unitOf = (bytes) => clamp(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 0, UNITS.length - 1);
const count = (number) => number.toLocaleString("en-US");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);

function formatBytes(bytes) {
  const unit = unitOf(bytes);
  return unit ? `${(bytes / 1024 ** unit).toFixed(2)} ${UNITS[unit]}` : `${bytes} B`;
}

// Gives the values of `key` that cover most of the map a colour each, and returns the legend.
function colourBy(key) {
  const areas = new Map();
  for (const it of buffers) areas.set(it[key], (areas.get(it[key]) ?? 0) + it.bytes * (it.end - it.first));
  const ranked = [...areas].sort((a, b) => b[1] - a[1]).slice(0, 7);
  const colours = new Map(ranked.map(([name], rank) => [name, `--c${rank}`]));
  for (const it of buffers) it.colour = colours.get(it[key]) ?? "--other";
  return areas.size > colours.size ? [...colours, ["other", "--other"]] : [...colours];
}

const branch = (name) => ({ name, bytes: 0, children: new Map(), buffers: [] });

function descend(parent, name, bytes) {
  if (!parent.children.has(name)) parent.children.set(name, branch(name));
  parent.children.get(name).bytes += bytes;
  return parent.children.get(name);
}

// The buffers that are live at a step, under the modules that made them. Those of no module go by operator.
function moduleTree(step) {
  const root = branch("");
  for (const buffer of buffers.filter((it) => it.first <= step && step < it.end)) {
    root.bytes += buffer.bytes;
    const path = buffer.module ? buffer.module.split(".") : [buffer.op ? `(no module) ${buffer.op}` : "(inputs)"];
    path.reduce((module, name) => descend(module, name, buffer.bytes), root).buffers.push(buffer);
  }
  return root;
}
