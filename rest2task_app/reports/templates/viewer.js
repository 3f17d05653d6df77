"use strict";
// Paints maps on the pictures of locations that viewer.py packs, as painting.py does for the page.

const NONE = -1;
const LESION = 2;
const LAYERS = ["prediction", "group", "difference", "sd"];
const SLICES = [
  { name: "Sagittal", across: 0, right: 1, up: 2, ends: ["P", "A"] },
  { name: "Coronal", across: 1, right: 0, up: 2, ends: ["L", "R"] },
  { name: "Axial", across: 2, right: 0, up: 1, ends: ["L", "R"] },
];
const signed = (text) => String(text).replace("-", "\u2212");

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const n = planes.length / 4;
  const values = new Int32Array(n);
  for (let i = 0, sum = 0; i < n; i++) {
    const folded = planes[i] | (planes[n + i] << 8) | (planes[2 * n + i] << 16) | (planes[3 * n + i] << 24);
    values[i] = sum = (sum + ((folded >>> 1) ^ -(folded & 1))) | 0;
  }
  return values;
}

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

// One picture. `cell(column, row)` gives a pixel's place in `cells`, the box or a sheet.
class View {
  constructor(cells, width, height, ends, cell, choose) {
    Object.assign(this, { cells, width, height, cell });
    this.panel = Object.assign(document.createElement("div"), { className: "panel" });
    const frame = add(this.panel, "div", "frame");
    this.canvas = Object.assign(add(frame, "canvas"), { width, height, tabIndex: 0 });
    this.canvas.setAttribute("role", "img");
    this.canvas.setAttribute("aria-describedby", "viewer-help");
    this.cursor = add(frame, "div", "cursor");
    const axis = add(this.panel, "div", "axis");
    add(axis, "b", "", ends[0]);
    this.caption = add(axis, "span");
    add(axis, "b", "", ends[1]);

    const within = (value, size) => Math.min(Math.max(Math.floor(value), 0), size - 1);
    const pick = (column, row) => choose(within(column, width), within(row, height));
    const point = (event) => {
      const frame = this.canvas.getBoundingClientRect();
      pick(((event.clientX - frame.left) / frame.width) * width, ((event.clientY - frame.top) / frame.height) * height);
    };
    this.canvas.onpointerdown = point;
    this.canvas.onpointermove = (event) => event.buttons === 1 && point(event);
    this.canvas.onkeydown = (event) => {
      const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
      if (!step) return;
      event.preventDefault();
      const [column, row] = this.at ?? [width / 2, height / 2];
      pick(column + step[0], row + step[1]);
    };
  }

  describe(caption, name = caption) {
    this.caption.textContent = caption;
    this.name = name;
  }

  mark(at) {
    this.at = at;
    this.cursor.hidden = !at;
    if (!at) return;
    this.cursor.style.left = `${(100 * (at[0] + 0.5)) / this.width}%`;
    this.cursor.style.top = `${(100 * (at[1] + 0.5)) / this.height}%`;
  }

  paint(colourOf, { stripes, outline, tint }) {
    const image = new ImageData(this.width, this.height);
    const { index, shade, lesion } = this.cells;
    const inLesion = (column, row) =>
      column >= 0 && row >= 0 && column < this.width && row < this.height && lesion[this.cell(column, row)] === LESION;
    const onOutline = (c, r) =>
      inLesion(c, r) && !(inLesion(c - 1, r) && inLesion(c + 1, r) && inLesion(c, r - 1) && inLesion(c, r + 1));
    for (let row = 0, at = 0; row < this.height; row++) {
      for (let column = 0; column < this.width; column++, at += 4) {
        const cell = this.cell(column, row);
        if (!shade[cell]) continue;
        let colour = colourOf(index[cell]);
        if (lesion?.[cell] && (!colour || index[cell] === NONE)) colour = tint;
        let plain = colour ? null : stripes[(row + column) % 4 ? 1 : 0];
        if (lesion?.[cell] && onOutline(column, row)) plain = outline;
        for (let k = 0; k < 3; k++) image.data[at + k] = plain ? plain[k] : (colour[k] * shade[cell]) / 255;
        image.data[at + 3] = 255;
      }
    }
    this.canvas.getContext("2d").putImageData(image, 0, 0);
  }
}

// The coordinates of the cell that lies most central among those that show a location.
function centreOf({ index, shape }, location) {
  const found = [];
  for (let at = index.indexOf(location); at >= 0; at = index.indexOf(location, at + 1)) {
    found.push(shape.map((size, k) => Math.floor(at / shape.slice(k + 1).reduce((a, b) => a * b, 1)) % size));
  }
  if (!found.length) return null;
  const mean = shape.map((_, k) => found.reduce((sum, cell) => sum + cell[k], 0) / found.length);
  const distance = (cell) => Math.hypot(...cell.map((value, k) => value - mean[k]));
  return found.reduce((best, cell) => (distance(cell) < distance(best) ? cell : best));
}

// The pictures of one layout, and the cursor in them. `moved(location, mm)` hears where it goes.
class Brain {
  constructor(layout, moved) {
    Object.assign(this, { layout, moved });
    this.sheets = layout.sheets.map((sheet) => this.sheetView(sheet));
    this.slices = layout.box ? SLICES.map((slice) => this.sliceView(slice)) : [];
    this.views = [...this.sheets, ...this.slices];
    this.cell = layout.box?.shape.map((size) => size >> 1);
  }

  sheetView(sheet) {
    const [height, width] = sheet.shape;
    const cell = (column, row) => row * width + column;
    const view = new View(sheet, width, height, sheet.ends, cell, (column, row) => {
      for (const other of this.sheets) other.mark(other === view ? [column, row] : null);
      this.settle(sheet.index[cell(column, row)], false);
    });
    view.describe(sheet.caption);
    view.panel.style.width = "16rem";
    return view;
  }

  sliceView({ right, up, ends }) {
    const { box } = this.layout;
    const [width, height] = [box.shape[right], box.shape[up]];
    const strides = [box.shape[1] * box.shape[2], box.shape[2], 1];
    const across = 3 - right - up;
    const cell = (column, row) =>
      this.cell[across] * strides[across] + column * strides[right] + (height - 1 - row) * strides[up];
    const view = new View(box, width, height, ends, cell, (column, row) => {
      Object.assign(this.cell, { [right]: column, [up]: height - 1 - row });
      for (const sheet of this.sheets) sheet.mark(null);
      this.settle(box.index[cell(column, row)], true);
    });
    const share = width / Math.max(...box.shape);
    view.panel.style.width = `min(${(this.sheets.length ? 14 : 21) * share}rem, ${31 * share}%)`;
    return view;
  }

  // `standIn` is the location to put the cursor on, where no cell shows the one that is meant.
  goTo(location, standIn = location) {
    const cell = this.layout.box && centreOf(this.layout.box, standIn);
    this.cell = cell ?? this.cell;
    for (const sheet of this.sheets) sheet.mark(centreOf(sheet.cells, location)?.reverse());
    this.settle(location, Boolean(cell));
  }

  // Hands the keyboard to the picture that shows the cursor; of the slices, to the axial one.
  focus() {
    const view = this.views.findLast((each) => each.at) ?? this.views[0];
    view.canvas.focus({ preventScroll: true });
  }

  settle(location, inBox) {
    const { box } = this.layout;
    const mm = box && this.cell.map((at, k) => signed(Math.round(box.origin[k] + box.step * at)));
    this.slices.forEach((view, k) => {
      const { name, across, right, up } = SLICES[k];
      const caption = `${"xyz"[across]} = ${mm[across]}`;
      view.describe(caption, `${name} slice at ${caption} mm`);
      view.mark(inBox ? [this.cell[right], view.height - 1 - this.cell[up]] : null);
    });
    this.moved(location, inBox ? mm : null);
  }
}

// Unpacks a layout or a contrast when it is first shown.
function lazily(items, open) {
  const opened = [];
  return (at) => (opened[at] ??= open(items[at]));
}

async function unpackLayout(layout) {
  layout.named = await unpack(layout.named);
  for (const cells of [...layout.sheets, ...(layout.box ? [layout.box] : [])]) {
    for (const layer of ["index", "shade", "lesion"]) cells[layer] &&= await unpack(cells[layer]);
  }
  return layout;
}

async function unpackContrast(contrast, noValue) {
  const { prediction, group, difference } = contrast.layers;
  for (const layer of Object.values(contrast.layers).filter((each) => each.values)) {
    layer.values = Float32Array.from(await unpack(layer.values), (whole) => (whole === noValue ? NaN : whole * layer.step));
  }
  if (difference) {
    difference.values = prediction.values.map((own, at) => own - group.values[at]);
    difference.step = prediction.step;
  }
  for (const layer of Object.values(contrast.layers)) {
    const places = Math.max(Math.ceil(-Math.log10(layer.step) - 1e-9), 0);
    layer.spell = (value) => (Number.isFinite(value) ? signed(value.toFixed(places)) : "no value");
    layer.largest = layer.values.reduce((most, value) => (Math.abs(value) > most ? Math.abs(value) : most), 0);
  }
  return contrast;
}

class Viewer {
  constructor(root, data) {
    this.find = (selector) => root.querySelector(selector);
    this.colours = data.colours;
    this.choice = this.find("#viewer-contrast");
    this.layerChoice = this.find("#viewer-layer");
    this.slider = this.find("#viewer-threshold");
    this.brainOf = lazily(data.layouts, async (layout) => new Brain(await unpackLayout(layout), (...place) => this.read(...place)));
    this.contrastOf = lazily(data.contrasts, (contrast) => unpackContrast(contrast, data.noValue));

    this.choice.onchange = () => this.open(this.choice.selectedIndex);
    this.layerChoice.onchange = () => (this.resetSlider(), this.draw());
    this.slider.oninput = () => this.draw();
    [...this.choice.options].forEach((option, at) => {
      for (const button of document.getElementById(option.value).querySelectorAll("button")) {
        button.hidden = false;
        button.onclick = async () => {
          await this.visit(at, button.dataset.location);
          root.scrollIntoView();
        };
      }
    });
  }

  // Shows a contrast at a location, or at its highest peak, ready for the arrow keys.
  async visit(at, location) {
    await this.open(at, location && Number(location));
    this.brain.focus();
  }

  async open(at, location) {
    this.choice.selectedIndex = at;
    const contrast = await this.contrastOf(at);
    const brain = await this.brainOf(contrast.layout);
    if (this.choice.selectedIndex !== at) return; // another was chosen meanwhile
    if (brain !== this.brain) this.find(".views").replaceChildren(...brain.views.map((view) => view.panel));
    this.brain = brain;
    if (contrast !== this.contrast) this.introduce((this.contrast = contrast), at);
    location ??= contrast.start;
    this.find(".viewer").hidden = false;
    brain.goTo(location, contrast.near[location]);
  }

  // Takes a contrast's name, warning and peaks from its section of the page.
  introduce({ layers, isWhole }, at) {
    const option = this.choice.options[at];
    const section = document.getElementById(option.value);
    const copies = (selector) => [...section.querySelectorAll(selector)].map((element) => element.cloneNode(true));
    this.find(".viewed").textContent = option.text;
    this.find(".viewed-warning").replaceChildren(...copies(".warning"));
    const peaks = copies("[data-location]");
    for (const button of peaks) button.onclick = () => this.visit(at, button.dataset.location);
    this.find(".viewed-peaks").replaceChildren(...(peaks.length ? [`${section.querySelector(".peaks").dataset.title}:`, ...peaks] : []));

    const chosen = this.layerChoice.value in layers ? this.layerChoice.value : "prediction";
    const names = LAYERS.filter((name) => name in layers);
    this.layerChoice.replaceChildren(...names.map((name) => new Option(layers[name].title, name, false, name === chosen)));
    const rounded = `Values are rounded to ${layers.prediction.spell(layers.prediction.step)}.`;
    const lacking = isWhole ? "" : "To keep this file small, the viewer has only the person's own map.";
    this.find(".viewed-note").textContent = `${this.brain.layout.note} ${rounded} ${lacking}`;
    this.resetSlider();
  }

  get layer() {
    return this.contrast.layers[this.layerChoice.value];
  }

  // The slider ends at the map's largest value, however far beyond the colour scale that lies.
  resetSlider() {
    const { step, largest, spell } = this.layer;
    Object.assign(this.slider, { step: spell(step), max: spell(largest), value: 0 });
  }

  read(location, mm) {
    const { names, named } = this.brain.layout;
    const name = location === NONE ? "Outside the map" : names[named[location]];
    const readout = this.find(".readout");
    readout.replaceChildren();
    add(readout, "b", "place", mm ? `${name} (${mm.join(", ")} mm)` : name);
    for (const option of this.layerChoice.options) {
      const { title, values, spell } = this.contrast.layers[option.value];
      add(add(readout, "span", "", `${title} `), "span", "value", spell(values[location]));
    }
    this.draw();
  }

  draw() {
    const { kind, low, high, values, step, title, spell } = this.layer;
    const palette = this.colours.palettes[kind];
    const threshold = Number(this.slider.value);
    const colourOf = (location) => {
      if (location === NONE) return this.colours.outside;
      if (Number.isNaN(values[location])) return null;
      const value = Math.abs(values[location]) < threshold - step / 2 ? 0 : values[location];
      return palette[Math.round(Math.min(Math.max((value - low) / (high - low), 0), 1) * (palette.length - 1))];
    };
    for (const view of this.brain.views) {
      view.paint(colourOf, this.colours);
      view.canvas.setAttribute("aria-label", `${title} of ${this.find(".viewed").textContent}: ${view.name}`);
    }

    const bar = Object.assign(this.find(".bar canvas"), { width: palette.length });
    const colours = Uint8ClampedArray.from(palette.flatMap((colour) => [...colour, 255]));
    bar.getContext("2d").putImageData(new ImageData(colours, palette.length), 0, 0);
    bar.setAttribute("aria-label", `Colour scale from ${signed(low)} to ${high}`);
    this.find(".low").textContent = signed(low);
    this.find(".high").textContent = this.layer.largest > high ? `\u2265 ${high}` : high;
    this.find(".threshold").textContent = spell(threshold);
    this.slider.setAttribute("aria-valuetext", threshold ? `hides values smaller than ${spell(threshold)}` : "shows all values");
  }
}

const viewer = new Viewer(document.getElementById("viewer"), JSON.parse(document.getElementById("viewer-data").textContent));
viewer.open(viewer.choice.selectedIndex);
