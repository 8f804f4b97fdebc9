// This part draws one slice with a layer and its outlines.
const OUTLINES = { prediction: "#00ffff", truth: "#ff5cf0" };
// These multiply the opacity. Classes cover the very things that are to be judged, and greys would mix with the image.
const OPACITIES = { classes: 0.6, quantity: 4 / 3 };
const SHARP_FROM = 3; // screen pixels for each of the image's
const isTruth = (name) => name.startsWith("truth");
const clamped = (value, low, high) => Math.min(Math.max(value, low), high);

// Returns a layer's colours, its ticks and label, and the function from a value to a share of that bar.
function scaleOf(about, slice) {
  if (about.kind === "quantity") {
    // As in a panel, near is bright, and equal steps are equal ratios.
    const [lowest, far] = slice.range.map((end) => Math.max(end, 1e-3));
    const near = Math.min(lowest, far / 1.1);
    const colours = Array.from({ length: 216 }, (_, step) => Array(3).fill(255 - step));
    const ticks = [0, 0.5, 1].map((share) => [share, (near * (far / near) ** share).toPrecision(2)]);
    return { colours, ticks, label: about.unit, share: (value) => Math.log(value / near) / Math.log(far / near) };
  }
  const linear = (value) => (value - about.bottom) / (about.top - about.bottom);
  return { ...about, share: about.isSquareRoot ? (value) => Math.sqrt(linear(value)) : linear };
}

function painted(slice, about, set) {
  const { levels, decimals } = slice.layers[about.name];
  const opaque = ([red, green, blue]) => (255 << 24) | (blue << 16) | (green << 8) | red;
  const scale = scaleOf(about, slice);
  const colourOf = (level) => {
    if (about.kind === "classes") return set.measured.includes(level) ? opaque(set.classes[level][1]) : 0;
    const value = level / 10 ** decimals;
    if (value < scale.bottom || (about.kind === "quantity" && !level)) return 0;
    return opaque(scale.colours[Math.round((scale.colours.length - 1) * clamped(scale.share(value), 0, 1))]);
  };
  const picture = new ImageData(slice.width, slice.height);
  const pixels = new Int32Array(picture.data.buffer);
  const colours = new Int32Array(MISSING + 1).fill(1, 0, MISSING); // 1 is no colour that is used
  for (let place = 0; place < levels.length; place++) {
    const level = levels[place];
    if (colours[level] === 1) colours[level] = colourOf(level);
    pixels[place] = colours[level];
  }
  const canvas = tag("canvas", "", { width: slice.width, height: slice.height });
  canvas.getContext("2d").putImageData(picture, 0, 0);
  return canvas;
}

// Returns the edges between pixels of different classes. Where the data or the label ends, there is none.
function outlineOf(levels, width, height) {
  const path = new Path2D();
  const differ = (one, other) => one !== other && one !== MISSING && other !== MISSING;
  for (let y = 0, place = 0; y < height; y++) {
    for (let x = 0; x < width; x++, place++) {
      if (x && differ(levels[place], levels[place - 1])) {
        path.moveTo(x, y);
        path.lineTo(x, y + 1);
      }
      if (y && differ(levels[place], levels[place - width])) {
        path.moveTo(x, y);
        path.lineTo(x + 1, y);
      }
    }
  }
  return path;
}

// `look` has the layer's description, its opacity, the names of the outlines, any box, the zoom and the corner.
function draw(canvas, slice, set, look) {
  const { about, opacity, outlines, box, zoom = 1, corner = [0, 0] } = look;
  const { width, height } = slice;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d");
  const across = zoom * canvas.width;
  const down = zoom * canvas.height;
  const toScreen = new DOMMatrix([across / width, 0, 0, down / height, -corner[0] * across, -corner[1] * down]);
  context.setTransform(toScreen);
  context.imageSmoothingEnabled = across / width < SHARP_FROM;
  const layer = slice.layers[about?.name];
  context.drawImage(layer?.picture ?? slice.image, 0, slice.top, width, height, 0, 0, width, height);
  if (layer?.levels) {
    context.globalAlpha = Math.min(opacity * (OPACITIES[about.kind] ?? 1), 1);
    context.drawImage((layer.painted ??= painted(slice, about, set)), 0, 0);
  }

  context.resetTransform();
  context.globalAlpha = 1;
  context.lineCap = "square";
  const stroke = (inTheImage, colour) => {
    const path = new Path2D();
    path.addPath(inTheImage, toScreen);
    for (const [strokeStyle, thickness] of [
      ["#0009", 3],
      [colour, 1.3],
    ]) {
      Object.assign(context, { strokeStyle, lineWidth: thickness * devicePixelRatio }).stroke(path);
    }
  };
  for (const name of outlines) {
    const own = slice.layers[name];
    if (own)
      stroke((own.outline ??= outlineOf(own.levels, width, height)), OUTLINES[isTruth(name) ? "truth" : "prediction"]);
  }
  if (box) {
    const [[top, bottom], [left, right]] = box;
    const path = new Path2D();
    path.rect(left * width, top * height, (right - left) * width, (bottom - top) * height);
    stroke(path, "#ffe600");
  }
}
