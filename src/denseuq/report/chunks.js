// This part loads and unpacks the chunks that layers.py packs.
const MISSING = 65535;
const KEPT_CHUNKS = 12;
const index = JSON.parse(document.getElementById("viewer-index").textContent);
const chunks = new Map();
const arrived = new Map();
window.denseuqChunk = (key, content) => arrived.set(key, content);

async function contentOf(key) {
  const inThePage = document.getElementById(`chunk-${key}`);
  if (inThePage) return JSON.parse(inThePage.textContent);
  const script = Object.assign(document.createElement("script"), { src: `${index.folder}/${key}.js` });
  await new Promise((done) => document.head.append(Object.assign(script, { onload: done, onerror: done })));
  script.remove();
  const content = arrived.get(key);
  arrived.delete(key);
  if (!content) throw new Error(`This case lies in the folder ${index.folder}. Keep that beside the page, and reload.`);
  return content;
}

async function pictureAt(address) {
  const picture = Object.assign(new Image(), { src: address });
  await picture.decode();
  return picture;
}

async function levelsOf(text) {
  const characters = atob(text);
  const deflated = new Uint8Array(characters.length);
  for (let place = 0; place < deflated.length; place++) deflated[place] = characters.charCodeAt(place);
  const stream = new Response(deflated).body.pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const levels = new Uint16Array(bytes.length / 2);
  for (let place = 0, level = 0; place < levels.length; place++) {
    level = levels[place] = (level + bytes[place] + (bytes[levels.length + place] << 8) - 128) & 0xffff;
  }
  return levels;
}

async function unpacked(key) {
  const { image, layers, facts } = await contentOf(key);
  const each = Object.entries(layers).map(async ([name, { picture, levels, decimals }]) => [
    name,
    picture ? { picture: await pictureAt(picture) } : { levels: await levelsOf(levels), decimals },
  ]);
  const [photograph, ...entries] = await Promise.all([image && pictureAt(image), ...each]);
  return { image: photograph, layers: Object.fromEntries(entries), facts };
}

// Returns a promise of a chunk. The last few stay in memory.
function chunkOf(key) {
  const chunk = chunks.get(key) ?? unpacked(key);
  chunks.delete(key);
  chunks.set(key, chunk);
  chunk.catch(() => chunks.delete(key));
  if (chunks.size > KEPT_CHUNKS) chunks.delete(chunks.keys().next().value);
  return chunk;
}

// Returns one slice of a case as a model sees it: the image, and each layer by its name.
async function sliceOf(item, model, number) {
  const { shape, slicesInAChunk } = item.frame;
  const [, height, width] = shape;
  const parts = [item.shared, item.models[model]].filter(Boolean);
  const loaded = await Promise.all(parts.map((part) => chunkOf(part.chunks[Math.floor(number / slicesInAChunk)])));
  const top = (number % slicesInAChunk) * height;
  const layers = Object.assign({}, ...loaded.map((chunk) => chunk.layers));
  for (const [name, layer] of Object.entries(layers)) {
    layers[name] = { ...layer, levels: layer.levels?.subarray(top * width, (top + height) * width) };
  }
  const ranges = Object.assign({}, ...parts.map((part) => part.ranges));
  return { image: loaded[0].image, top, width, height, layers, range: ranges.truth ?? ranges.prediction };
}

// These keep a page's choices for as long as its tab is open, so that Back and a reload find them again.
function remembered(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`${location.pathname} ${name}`)) ?? {};
  } catch {
    return {};
  }
}

function remember(name, choices) {
  try {
    sessionStorage.setItem(`${location.pathname} ${name}`, JSON.stringify(choices));
  } catch {
    // A browser may forbid it, and the page then opens with its defaults.
  }
}

function tag(name, text = "", properties = {}) {
  return Object.assign(document.createElement(name), { textContent: text }, properties);
}
