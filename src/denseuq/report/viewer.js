// The viewer shows one case in two panes, which zoom, move and are read together.
const LARGEST_ZOOM = 64;
const ZOOM_STEP = 1.5;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const FAST_STEP = 10; // pixels, with Shift
const IMAGE = "image";
const SWITCHES = ["prediction", "truth", "both"];

function offer(select, names, wanted, otherwise = 0) {
  select.replaceChildren(...names.map((name) => new Option(name, name)));
  select.selectedIndex = names.includes(wanted) ? names.indexOf(wanted) : Math.min(otherwise, names.length - 1);
}

class Viewer {
  #zoom = 1;
  #corner = [0, 0]; // of what is in view, as shares of the width and the height
  #pointer = null; // a column and a row
  #box = null;
  #latest = null;
  #shown = null; // the case and the slice that have been loaded
  #outlined = []; // the names of the layers of classes

  constructor(root) {
    this.root = root;
    this.controls = root.querySelector("form").elements;
    this.panes = [...root.querySelectorAll("figure")].map((figure) => ({
      figure,
      stage: figure.querySelector(".stage"),
      canvas: figure.querySelector(".stage canvas"),
      model: figure.querySelector(".model"),
      layer: figure.querySelector(".layer"),
    }));
    this.choices = remembered("viewer");
    for (const name of SWITCHES) this.controls[name].checked = this.choices[name] ?? true;
    this.controls.opacity.value = this.choices.opacity ?? this.controls.opacity.value;
    this.controls.slice.addEventListener("input", () => this.#load());
    for (const name of [...SWITCHES, "opacity"]) this.controls[name].addEventListener("input", () => this.#changed());
    this.controls.in.addEventListener("click", () => this.zoomBy(ZOOM_STEP));
    this.controls.out.addEventListener("click", () => this.zoomBy(1 / ZOOM_STEP));
    this.controls.fit.addEventListener("click", () => this.zoomBy(0));
    for (const pane of this.panes) this.#listenTo(pane);
    new ResizeObserver(() => this.#draw()).observe(this.panes[1].stage);
  }

  // Offers a set's models and layers. `usual` names the layer of each pane, unless another was chosen before.
  open(set, usual) {
    this.set = set;
    const names = [IMAGE, ...set.layers.map((about) => about.name)];
    this.panes.forEach((pane, side) => {
      offer(pane.model, set.models, this.choices.models?.[side], side);
      offer(pane.layer, names, this.choices.layers?.[side], Math.max(names.indexOf(usual[side]), 0));
      pane.model.hidden = !set.models.length;
    });
    this.#outlined = set.layers.filter((about) => about.kind === "classes").map((about) => about.name);
    this.controls.prediction.parentElement.hidden = !this.#outlined.includes("prediction");
    this.controls.truth.parentElement.hidden = !this.#outlined.some(isTruth);
  }

  // Shows a case, and resolves to whether it could be shown.
  show(item) {
    this.item = item;
    this.#zoom = 1;
    this.#corner = [0, 0];
    this.#pointer = this.#box = null;
    const slider = this.controls.slice;
    slider.max = item.frame.shape[0] - 1;
    slider.value = item.firstSlice;
    slider.parentElement.hidden = item.frame.axes.length < 3;
    return this.#load();
  }

  chooseLayer(name, pane = this.panes[1]) {
    if (![...pane.layer.options].some((option) => option.value === name)) return;
    // Two models are compared in one layer, and one model may be seen in two.
    const areLinked = this.panes[0].model.value !== this.panes[1].model.value;
    for (const each of areLinked ? this.panes : [pane]) each.layer.value = name;
    this.#changed();
  }

  stepSlice(by) {
    this.controls.slice.valueAsNumber += by;
    return this.#load();
  }

  // Draws a box, whose slices, rows and columns are given as shares. With `zoomIn`, it fills much of the view.
  mark(place, zoomIn = false) {
    this.#box = place;
    if (!place || !zoomIn) return this.#draw();
    const [slices, rows, columns] = place.map(([start, stop]) => ({
      middle: (start + stop) / 2,
      length: stop - start,
    }));
    this.#zoom = clamped(0.5 / Math.max(rows.length, columns.length), 1, LARGEST_ZOOM / 4);
    this.#moveTo([columns, rows].map(({ middle }) => middle - 0.5 / this.#zoom));
    this.controls.slice.value = Math.floor(slices.middle * this.item.frame.shape[0]);
    return this.#load();
  }

  // Zooms while one place of the view stays still. That is the pointer's, unless another is given.
  zoomBy(factor, still = this.#pointerInView() ?? [0.5, 0.5]) {
    const before = this.#zoom;
    this.#zoom = clamped(before * factor, 1, LARGEST_ZOOM);
    this.#moveTo(still.map((share, axis) => this.#corner[axis] + share / before - share / this.#zoom));
  }

  #moveTo(corner) {
    this.#corner = corner.map((share) => clamped(share, 0, 1 - 1 / this.#zoom));
    this.#draw();
  }

  get #sides() {
    return this.item.frame.shape.slice(1).reverse();
  }

  #pointerInView() {
    return this.#pointer?.map((pixel, axis) => ((pixel + 0.5) / this.#sides[axis] - this.#corner[axis]) * this.#zoom);
  }

  #changed() {
    const [models, layers] = ["model", "layer"].map((select) => this.panes.map((pane) => pane[select].value));
    this.choices = { models, layers, opacity: this.controls.opacity.value };
    for (const name of SWITCHES) this.choices[name] = this.controls[name].checked;
    remember("viewer", this.choices);
    this.#draw();
  }

  async #load() {
    const number = this.controls.slice.valueAsNumber;
    const { item } = this;
    const models = this.panes.map((pane) => pane.model.selectedIndex);
    const byModel = new Map([...new Set(models)].map((model) => [model, sliceOf(item, model, number)]));
    const loading = (this.#latest = Promise.all(models.map((model) => byModel.get(model))));
    this.root.ariaBusy = "true";
    const slices = await loading.catch((error) => error);
    if (this.#latest !== loading) return false;
    const failed = slices instanceof Error;
    this.root.querySelector(".failure").textContent = failed ? slices.message : "";
    this.root.classList.toggle("failed", failed);
    this.root.style.setProperty("--aspect", item.frame.aspect);
    this.panes.forEach((pane, side) => (pane.slice = failed ? null : slices[side]));
    this.#shown = { item, number };
    this.#draw();
    this.root.ariaBusy = "false";
    this.root.dispatchEvent(new Event("shown"));
    return !failed;
  }

  #draw() {
    if (!this.panes[0].slice || this.#shown.item !== this.item) return;
    const { prediction, truth, both, opacity, slice } = this.controls;
    this.root.classList.toggle("single", !both.checked);
    const outlines = this.#outlined.filter((name) =>
      isTruth(name) ? truth.checked : name === "prediction" && prediction.checked,
    );
    const { number } = this.#shown;
    const { shape, axes, plane } = this.item.frame;
    const depth = (number + 0.5) / shape[0];
    const box = this.#box && this.#box[0][0] < depth && depth < this.#box[0][1] ? this.#box.slice(1) : null;
    for (const pane of this.panes) {
      const about = this.set.layers.find(({ name }) => name === pane.layer.value);
      const look = { about, opacity: opacity.valueAsNumber, outlines: outlines.toReversed(), box };
      draw(pane.canvas, pane.slice, this.set, { ...look, zoom: this.#zoom, corner: this.#corner });
      this.#explain(pane, about);
    }
    this.root.classList.toggle("zoomed", this.#zoom > 1);
    slice.ariaValueText = `${plane && `${plane}, `}${axes[0].name} ${this.#stored(0, number)}`;
    slice.nextElementSibling.textContent = slice.ariaValueText;
    this.#listClasses();
    this.#read();
  }

  // Writes a pane's colour bar and what its layer means, or else that it has no such layer.
  #explain(pane, about) {
    const isThere = !about || about.name in pane.slice.layers;
    const hasScale = isThere && Boolean(about) && !["classes", "picture"].includes(about.kind);
    const bar = pane.figure.querySelector(".bar");
    bar.style.visibility = hasScale ? "visible" : "hidden";
    const { colours = [], ticks = [], label } = hasScale ? scaleOf(about, pane.slice) : {};
    const tick = ([share, number]) =>
      tag("span", number, { style: `left: ${100 * share}%; translate: ${-100 * share}%` });
    bar.replaceChildren(...ticks.map(tick));
    bar.style.setProperty(
      "--colours",
      colours.filter((_, step) => step % 5 === 0).map((colour) => `rgb(${colour})`),
    );
    pane.figure.querySelector(".label").textContent = label
      ? `${label}.`.replace(/^./, (first) => first.toUpperCase())
      : "";
    const owner = pane.model.value && !isTruth(about?.name ?? "") ? pane.model.value : "This case";
    const lacking = `${owner} has no ${about?.name}${about?.kind === "map" ? " map" : ""} here.`;
    pane.figure.querySelector(".meaning").textContent = isThere ? (index.meanings[about?.name] ?? "") : lacking;
  }

  // Lists the colour of each class that is in view, if there are several classes.
  #listClasses() {
    const seen = new Set();
    for (const { slice, layer } of this.set.measured.length > 1 ? this.panes : []) {
      const own = this.#outlined.includes(layer.value) && slice.layers[layer.value];
      if (own) (own.present ??= new Set(own.levels)).forEach((level) => seen.add(level));
    }
    const entries = this.set.measured.filter((number) => seen.has(number)).map((number) => this.set.classes[number]);
    const entry = ([name, colour]) => tag("span", name, { style: `border-color: rgb(${colour})` });
    this.root.querySelector(".legend").replaceChildren(...entries.map(entry));
  }

  // Returns the index in the stored array of a shown slice, row or column. frames.py picks the same one.
  #stored(axis, shown) {
    const { axes, shape } = this.item.frame;
    const { size, isReversed } = axes[axis];
    const place = Math.floor(((2 * shown + 1) * size) / (2 * shape.at(axis - axes.length)));
    return isReversed ? size - 1 - place : place;
  }

  #valueOf(slice, name) {
    const { levels, decimals } = slice.layers[name] ?? {};
    if (!levels || !this.#pointer) return "";
    const level = levels[this.#pointer[1] * slice.width + this.#pointer[0]];
    const { kind, unit } = this.set.layers.find((about) => about.name === name);
    if (level === MISSING) return isTruth(name) ? "no label" : "no data";
    if (kind === "classes") return this.set.classes[level]?.[0] ?? `${level}`;
    return `${(level / 10 ** decimals).toFixed(Math.max(decimals, 0))} ${unit}`.trim();
  }

  // Writes the values under the pointer: each pane's own beside it, and below them the place and the answers there.
  #read() {
    const inView = this.#pointerInView();
    this.root.classList.toggle("pointed", Boolean(inView));
    if (inView) ["--x", "--y"].forEach((name, axis) => this.root.style.setProperty(name, `${100 * inView[axis]}%`));
    for (const { figure, slice, layer } of this.panes)
      figure.querySelector("output").value = this.#valueOf(slice, layer.value);
    const { axes } = this.item.frame;
    const shown = this.#pointer ? [this.#shown.number, ...this.#pointer.toReversed()].slice(-axes.length) : [];
    const place = shown.map((pixel, axis) => `${axes[axis].name} ${this.#stored(axis, pixel)}`).sort();
    const truths = this.set.layers.map(({ name }) => name).filter(isTruth);
    const names = [...(this.set.models.length ? [] : ["prediction", "probability"]), ...truths];
    const answers = names.map((name) => [name, this.#valueOf(this.panes[0].slice, name)]).filter(([, value]) => value);
    this.root.querySelector(".place").value = [place.join(", "), ...answers.map((pair) => pair.join(": "))].join(" · ");
  }

  #listenTo(pane) {
    const { stage } = pane;
    const shareOf = (event) => {
      const box = stage.getBoundingClientRect();
      return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
    };
    const point = (event) => {
      const pixelAt = (share, axis) => Math.floor((this.#corner[axis] + share / this.#zoom) * this.#sides[axis]);
      this.#pointTo(shareOf(event).map(pixelAt));
    };
    let held = null;
    pane.model.addEventListener("change", () => this.#load().then(() => this.#changed()));
    pane.layer.addEventListener("change", () => this.chooseLayer(pane.layer.value, pane));
    stage.addEventListener("pointerdown", (event) => {
      held = shareOf(event).map((share, axis) => this.#corner[axis] + share / this.#zoom);
      stage.setPointerCapture(event.pointerId);
      point(event);
    });
    stage.addEventListener("lostpointercapture", () => (held = null));
    stage.addEventListener("pointermove", (event) => {
      if (held && this.#zoom > 1) this.#moveTo(shareOf(event).map((share, axis) => held[axis] - share / this.#zoom));
      else point(event);
    });
    stage.addEventListener("dblclick", (event) => this.zoomBy(ZOOM_STEP ** 2, shareOf(event)));
    stage.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey && document.activeElement !== stage) return; // the page must still scroll
      event.preventDefault();
      this.zoomBy(ZOOM_STEP ** clamped(-event.deltaY / 100, -1, 1), shareOf(event));
    });
    stage.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const step = ARROWS[event.key]?.map((sign) => sign * (event.shiftKey ? FAST_STEP : 1));
      if (step) this.#stepPointer(step);
      if (!step && !this.press(event.key)) return;
      event.preventDefault();
      event.stopPropagation();
    });
    stage.addEventListener("focus", () => stage.matches(":focus-visible") && this.#stepPointer([0, 0]));
  }

  #pointTo(pixels) {
    if (!this.panes[0].slice || this.#shown.item !== this.item) return;
    this.#pointer = pixels.map((pixel, axis) => clamped(pixel, 0, this.#sides[axis] - 1));
    this.#read();
  }

  #stepPointer(step) {
    const middle = this.#sides.map((side, axis) => Math.floor((this.#corner[axis] + 0.5 / this.#zoom) * side));
    this.#pointTo((this.#pointer ?? middle).map((pixel, axis) => pixel + step[axis]));
    const beyond = this.#pointerInView()?.map((share) => share - clamped(share, 0.05, 0.95));
    if (beyond?.some(Boolean)) this.#moveTo(this.#corner.map((share, axis) => share + beyond[axis] / this.#zoom));
  }

  // Does what a key stands for, and returns whether it stands for anything.
  press(key) {
    const factor = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP, 0: 0 }[key];
    const slices = this.item.frame.axes.length === 3 && { ",": -1, ".": 1, PageUp: -1, PageDown: 1 }[key];
    if (factor !== undefined) this.zoomBy(factor);
    if (slices) this.stepSlice(slices);
    return factor !== undefined || Boolean(slices);
  }
}
