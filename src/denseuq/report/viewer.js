const element = (id) => document.getElementById(id);
const { sets, colours, meanings } = JSON.parse(element("sets").textContent);
const form = document.querySelector("#viewer form");
const { set, image, map, left, right, opacity } = form.elements;
const sides = [left, right];
// By side, the grey levels of the map that is shown.
const levels = new Map();
let latest;

function offer(select, names, otherwise = 0) {
  const chosen = names.indexOf(select.selectedOptions[0]?.text);
  select.replaceChildren(...names.map((name) => new Option(name)));
  select.selectedIndex = chosen < 0 ? Math.min(otherwise, names.length - 1) : chosen;
}

function legendEntry([name, colour]) {
  const entry = document.createElement("span");
  entry.textContent = name;
  entry.style.borderColor = `rgb(${colour})`;
  return entry;
}

const scale = () => sets[set.selectedIndex].maps[map.selectedIndex];
const worded = (share, digits) => `${Number((scale().top * share ** 2).toPrecision(digits))} ${scale().unit}`.trim();

function paint(canvas, greys, width, height) {
  const pixels = new ImageData(width, height);
  greys.forEach((grey, place) => pixels.data.set([...colours[grey], 255], 4 * place));
  Object.assign(canvas, { width, height }).getContext("2d").putImageData(pixels, 0, 0);
}

async function greysOf(address) {
  const picture = Object.assign(new Image(), { src: address });
  await picture.decode();
  const { width, height } = picture;
  const context = new OffscreenCanvas(width, height).getContext("2d");
  context.drawImage(picture, 0, 0);
  return { width, height, greys: context.getImageData(0, 0, width, height).data.filter((_, n) => n % 4 === 0) };
}

function showSide(side, pictures, found, photograph) {
  const [ofMap, ofMean] = ["map", "mean"].map((role) => element(`${side.name}-${role}`));
  const canvas = ofMap.querySelector("canvas");
  levels.set(side, found);
  canvas.hidden = !found;
  if (found) paint(canvas, found.greys, found.width, found.height);
  ofMap.querySelector("img").src = photograph;
  ofMap.querySelector("output").textContent = "";
  ofMap.querySelector("figcaption span").textContent = found
    ? `The ${map.value} map of ${side.value}`
    : `${side.value} has no ${map.value} map here.`;
  ofMean.hidden = !pictures.mean;
  if (pictures.mean) ofMean.querySelector("img").src = pictures.mean;
  ofMean.querySelector("figcaption").textContent = `The prediction of ${side.value}`;
}

async function show() {
  const chosen = sets[set.selectedIndex];
  const names = (items) => items.map((item) => item.name);
  offer(image, names(chosen.images));
  offer(map, names(chosen.maps));
  sides.forEach((side, number) => offer(side, names(chosen.methods), number));
  const pictures = sides.map((side) => chosen.methods[side.selectedIndex].maps[image.selectedIndex]);
  const decoding = Promise.all(pictures.map((own) => own[map.value] && greysOf(own[map.value])));
  latest = decoding;
  form.ariaBusy = "true";
  const found = await decoding;
  if (latest !== decoding) return;

  const { image: photograph, truth } = chosen.images[image.selectedIndex];
  element("shown-image").src = photograph;
  element("shown-truth").src = truth;
  sides.forEach((side, number) => showSide(side, pictures[number], found[number], photograph));
  element("legend").replaceChildren(...chosen.legend.map(legendEntry));
  if (scale()) {
    element("middle").textContent = worded(0.5, 3);
    element("top").textContent = worded(1, 3);
    element("caption").textContent =
      `Image ${image.value} of ${set.value}. The ${map.value} map: ${meanings[map.value]} ` +
      "The colours follow the square root of the value, on one scale for all methods and images of this set.";
  }
  form.ariaBusy = "false";
}

function point(event) {
  const box = event.currentTarget.getBoundingClientRect();
  const [x, y] = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  element("viewer").style.cssText += `--x: ${100 * x}%; --y: ${100 * y}%; --mark: block`;
  for (const [side, found] of levels) {
    if (!found) continue;
    const within = (share, count) => Math.min(Math.max(Math.floor(share * count), 0), count - 1);
    const grey = found.greys[within(y, found.height) * found.width + within(x, found.width)];
    const value = worded(grey / 255, 2) + (grey === 255 ? " or more" : "");
    element(`${side.name}-map`).querySelector("output").textContent = value;
  }
}

element("viewer").hidden = !sets.length;
if (sets.length) {
  offer(set, sets.map((each) => each.name));
  paint(element("scale").querySelector("canvas"), [...colours.keys()], 256, 1);
  form.addEventListener("change", show);
  opacity.addEventListener("input", () => element("viewer").style.setProperty("--opacity", opacity.value));
  for (const stage of document.querySelectorAll(".stage")) {
    stage.addEventListener("pointermove", point);
    stage.addEventListener("pointerdown", point);
  }
  show();
}
