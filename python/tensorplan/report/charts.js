// The two canvases. They share one range of steps, and draw only what `view` says.

const arenaTop = Math.max(plan.arena, greatest(buffers.map((it) => it.offset + it.bytes)), 1);
const otherLive = plan.before?.live ?? plan.fileLive;
const highest = Math.max(greatest(plan.live), greatest(otherLive ?? []), plan.bound, 1);
// A budget far above the curves would flatten them, so it is then left to its tile.
const drawsBudget = arenaBudget !== null && arenaBudget >= 0 && arenaBudget <= 4 * highest;
const liveTop = 1.08 * Math.max(highest, drawsBudget ? arenaBudget : 0);
const view = { steps: [0, stepCount], offsets: [0, arenaTop], picked: peakStep, hover: null, drag: null, query: "" };
const isFound = (buffer) => buffer.text.includes(view.query);

// Multiples of `gap` in a range.
function ticks([from, to], gap) {
  const first = Math.ceil(from / gap);
  return Array.from({ length: Math.max(Math.floor(to / gap) - first + 1, 0) }, (_, index) => (first + index) * gap);
}

class Chart {
  constructor(id, bytes) {
    this.canvas = byId(id);
    this.pen = this.canvas.getContext("2d");
    this.bytes = bytes;
  }

  x(step) {
    return this.left + ((step - view.steps[0]) / (view.steps[1] - view.steps[0])) * this.width;
  }

  y(bytes) {
    const [from, to] = this.bytes();
    return this.top + (1 - (bytes - from) / (to - from)) * this.height;
  }

  // The step and the byte under a pointer, kept inside the plot.
  locate(event) {
    const box = this.canvas.getBoundingClientRect();
    const [across, up] = [(event.clientX - box.left - this.left) / this.width, 1 - (event.clientY - box.top - this.top) / this.height];
    const within = ([from, to], share) => from + clamp(share, 0, 0.999999) * (to - from);
    const inside = across >= 0 && across <= 1 && up >= 0 && up <= 1;
    return { step: within(view.steps, across), byte: within(this.bytes(), up), inside, x: event.clientX, y: event.clientY };
  }

  colour(variable) {
    return (this.colours[variable] ??= getComputedStyle(this.canvas).getPropertyValue(variable));
  }

  stroke(variable, points, width = 1, dash = []) {
    const { pen } = this;
    Object.assign(pen, { strokeStyle: this.colour(variable), lineWidth: width, lineJoin: "round" });
    pen.setLineDash(dash);
    pen.beginPath();
    for (const [x, y] of points) pen.lineTo(x, y);
    pen.stroke();
  }

  rule(variable, bytes, width, dash) {
    const y = Math.round(this.y(bytes)) + 0.5;
    this.stroke(variable, [[this.left, y], [this.left + this.width, y]], width, dash);
  }

  // A band behind the data, since a line over it would hide the buffers of a narrow step.
  markStep(step, alpha) {
    const { pen } = this;
    const [x, width] = [this.x(step + 0.5), Math.max(this.x(step + 1) - this.x(step), 5)];
    Object.assign(pen, { fillStyle: this.colour("--ink"), globalAlpha: alpha });
    pen.fillRect(x - width / 2, this.top, width, this.height);
    pen.globalAlpha = 1;
  }

  pointAt(step) {
    const x = this.x(step + 0.5);
    if (x < this.left || x > this.left + this.width) return;
    this.pen.fillStyle = this.colour("--ink");
    this.pen.fill(new Path2D(`M ${x} ${this.top - 1} l -4 -6 h 8 z`));
  }

  drawAxes() {
    const { pen } = this;
    const [from, to] = this.bytes();
    const gap = 2 ** Math.max(Math.ceil(Math.log2(((to - from) * 30) / this.height)), 0);
    const unit = Math.min(unitOf(to), unitOf(gap * 4));
    const labels = ticks([from, to], gap).map((at) => [at, at ? `${count(at / 1024 ** unit)} ${UNITS[unit]}` : "0"]);
    Object.assign(pen, { font: `11px ${getComputedStyle(this.canvas).fontFamily}`, fillStyle: this.colour("--quiet") });
    Object.assign(pen, { textAlign: "right", textBaseline: "middle" });
    for (const [at, label] of labels) {
      this.rule("--rule", at);
      pen.fillText(label, this.left - 8, this.y(at), this.left - 8);
    }
    const least = Math.max(((view.steps[1] - view.steps[0]) * 70) / this.width, 1);
    const stride = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(least))).find((it) => it >= least);
    pen.fillText("step", this.left - 16, this.top + this.height + 13);
    pen.textAlign = "center";
    for (const step of ticks(view.steps.map((it) => it - 0.5), stride)) {
      pen.fillText(count(step + 0), this.x(step + 0.5), this.top + this.height + 13);
    }
  }

  draw() {
    const { canvas, pen } = this;
    const { clientWidth, clientHeight } = canvas;
    Object.assign(this, { left: 64, top: 8, width: Math.max(clientWidth - 78, 1), height: clientHeight - 30, colours: {} });
    canvas.width = Math.round(clientWidth * devicePixelRatio);
    canvas.height = Math.round(clientHeight * devicePixelRatio);
    if (!canvas.width || !canvas.height) return;
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.drawAxes();
    this.pointAt(view.picked);
    pen.beginPath();
    pen.rect(this.left - 1, this.top - 1, this.width + 3, this.height + 2);
    pen.clip();
    this.markStep(view.picked, 0.13);
    if (view.hover) this.markStep(view.hover.step, 0.07);
    this.drawData();
    if (view.drag?.chart === this && view.drag.to) {
      const [from, to] = [view.drag.from, view.drag.to];
      const [y, otherY] = (this.isFlat(from, to) ? this.bytes() : [from.byte, to.byte]).map((it) => this.y(it));
      Object.assign(pen, { fillStyle: this.colour("--ink"), globalAlpha: 0.15 });
      pen.fillRect(this.x(from.step), y, this.x(to.step) - this.x(from.step), otherY - y);
    }
  }
}

class LiveChart extends Chart {
  // Whether a drag chooses steps alone.
  isFlat() {
    return true;
  }

  // A series of another plan is stretched to this plan's steps.
  staircase(series) {
    const stretch = stepCount / Math.max(series.length, 1);
    const from = Math.floor(view.steps[0] / stretch);
    const shown = series.slice(from, Math.ceil(view.steps[1] / stretch));
    return shown.flatMap((bytes, at) => [at, at + 1].map((edge) => [this.x((from + edge) * stretch), this.y(bytes)]));
  }

  drawData() {
    const { pen } = this;
    const width = view.steps[1] - view.steps[0] > this.width / 2 ? 1 : 1.5;
    if (otherLive) this.stroke("--file", this.staircase(otherLive), width);
    this.stroke("--plan", this.staircase(plan.live), width);
    pen.lineTo(this.left + this.width, this.y(0));
    pen.lineTo(this.left, this.y(0));
    Object.assign(pen, { fillStyle: this.colour("--plan"), globalAlpha: 0.14 });
    pen.fill();
    pen.globalAlpha = 1;
    this.rule("--bound", plan.bound, 1.5, [6, 4]);
    if (drawsBudget) this.rule("--budget", arenaBudget, 1.5);
  }
}

class MapChart extends Chart {
  isFlat(from, to) {
    return Math.abs(from.y - to.y) < 12;
  }

  // Even the smallest buffer gets most of a pixel, and a tall one two, so that none is overlooked.
  box(buffer) {
    const [left, right] = [buffer.first, buffer.end].map((step) => clamp(this.x(step), 0, 1e4));
    const [top, bottom] = [buffer.offset + buffer.bytes, buffer.offset].map((at) => clamp(this.y(at), 0, 1e4));
    const inset = (size) => (size > 4 ? size - 1 : Math.max(size, 0.75));
    const tall = bottom - top > this.height / 4;
    return [left, top, Math.max(inset(right - left), tall ? 2 : 0), inset(bottom - top)];
  }

  visible() {
    const [[first, end], [low, high]] = [view.steps, view.offsets];
    return buffers.filter((it) => it.first < end && it.end > first && it.offset < high && it.offset + it.bytes > low);
  }

  // The buffer under a point, or else the nearest within a few pixels.
  bufferAt({ step, byte }) {
    const [x, y] = [this.x(step), this.y(byte)];
    let [nearest, least] = [null, 3];
    for (const it of this.visible()) {
      const across = Math.max(this.x(it.first) - x, x - this.x(it.end), 0);
      const distance = Math.hypot(across, Math.max(this.y(it.offset + it.bytes) - y, y - this.y(it.offset), 0));
      if (distance < least) [nearest, least] = [it, distance];
    }
    return nearest;
  }

  drawData() {
    const { pen } = this;
    pen.textAlign = "left";
    for (const buffer of this.visible()) {
      const [x, y, width, height] = this.box(buffer);
      Object.assign(pen, { fillStyle: this.colour(buffer.colour), globalAlpha: isFound(buffer) ? 1 : 0.13 });
      pen.fillRect(x, y, width, height);
      const [left, top] = [Math.max(x, this.left) + 4, Math.max(y, this.top)];
      if (width > 30 && y + height - top > 15 && pen.measureText(buffer.name).width < x + width - left - 2) {
        pen.fillStyle = "#0d1118";
        pen.fillText(buffer.name, left, top + 9);
      }
    }
    pen.globalAlpha = 1;
    if (view.hover?.buffer) {
      Object.assign(pen, { strokeStyle: this.colour("--ink"), lineWidth: 1.5 });
      pen.strokeRect(...this.box(view.hover.buffer));
    }
  }
}

const liveChart = new LiveChart("live", () => [0, liveTop]);
const mapChart = new MapChart("map", () => view.offsets);
