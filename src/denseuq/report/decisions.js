// This part keeps the decisions in the browser, and writes them as CSV.
// A case's key is "<kind>-<image>-<answer>". One entry holds all that was said of an image, by the answer.
const STORED_AS = "denseuq-decisions/1/";
const about = JSON.parse(document.getElementById("about").textContent);
const unsaved = new Map(); // the entries that the browser would not keep

function halvesOf(key) {
  const cut = key.lastIndexOf("-");
  return [key.slice(0, cut), key.slice(cut + 1)];
}

const fromTheFile = new Map();
for (const [key, said] of Object.entries(about.decisions)) {
  const [image, answer] = halvesOf(key);
  fromTheFile.set(image, { ...fromTheFile.get(image), [answer]: { ...said, time: 0 } });
}

function entryOf(image) {
  try {
    return { ...fromTheFile.get(image), ...JSON.parse(localStorage.getItem(STORED_AS + image)), ...unsaved.get(image) };
  } catch {
    return { ...fromTheFile.get(image), ...unsaved.get(image) };
  }
}

// Returns a case's decision and note. A decision on another answer for its image is only `earlier`, but a note stays.
function decisionOf(item) {
  const [image, answer] = halvesOf(item.key);
  const entry = entryOf(image);
  const others = Object.keys(entry)
    .filter((other) => other !== answer)
    .sort((one, other) => entry[other].time - entry[one].time);
  const { decision = "", note = entry[others[0]]?.note ?? "" } = entry[answer] ?? {};
  const decided = !decision && others.find((other) => entry[other].decision);
  return {
    decision,
    note,
    earlier: decided ? entry[decided].decision : "",
    earlierKey: decided ? `${image}-${decided}` : "",
  };
}

function record(item, change) {
  const [image, answer] = halvesOf(item.key);
  const { decision, note } = { ...decisionOf(item), ...change };
  const entry = { ...entryOf(image), [answer]: { decision, note, time: Date.now() } };
  try {
    localStorage.setItem(STORED_AS + image, JSON.stringify(entry));
    unsaved.delete(image);
  } catch {
    unsaved.set(image, entry);
    document.getElementById("not-kept").hidden = false;
  }
}

// The quote in front keeps a spreadsheet from running a cell as a formula, as in files.py.
function csvCell(text) {
  const inert = /^[=+\-@\t\r]/.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

function downloadDecisions(items) {
  // What an earlier download says of images that this page lacks goes on into the new one.
  const images = new Set(items.map((item) => halvesOf(item.key)[0]));
  const absent = new Map();
  for (const [key, { name }] of Object.entries(about.decisions)) {
    if (!images.has(halvesOf(key)[0])) absent.set(halvesOf(key)[0], { name, key });
  }
  const rows = [...items, ...absent.values()].map((item, place) => {
    const { decision, note, earlier, earlierKey } = decisionOf(item);
    return [item.name, decision, note, earlier, place < items.length ? `${place + 1}` : "", item.key, earlierKey];
  });
  const lines = [["image", "decision", "note", "earlier_decision", "rank", "key", "earlier_key"], ...rows];
  const text = lines.map((cells) => `${cells.map(csvCell).join(",")}\n`).join("");
  const mark = /[^\0-\x7f]/.test(text) ? "\ufeff" : ""; // without which Excel garbles all but ASCII
  const address = URL.createObjectURL(new Blob([mark + text], { type: "text/csv" }));
  tag("a", "", { href: address, download: "decisions.csv" }).click();
}
