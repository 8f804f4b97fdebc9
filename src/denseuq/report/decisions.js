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
  const { [answer]: own, ...others } = entryOf(image);
  const [latest] = Object.values(others).sort((one, other) => other.time - one.time);
  const decision = own?.decision ?? "";
  return { decision, note: (own ?? latest)?.note ?? "", earlier: decision ? "" : (latest?.decision ?? "") };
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
  const rows = items.map((item, place) => {
    const { decision, note, earlier } = decisionOf(item);
    return [item.name, decision, note, earlier, `${place + 1}`, item.key];
  });
  const lines = [["image", "decision", "note", "earlier_decision", "rank", "key"], ...rows];
  const text = lines.map((cells) => `${cells.map(csvCell).join(",")}\n`).join("");
  const mark = /[^\0-\x7f]/.test(text) ? "\ufeff" : ""; // without which Excel garbles all but ASCII
  const address = URL.createObjectURL(new Blob([mark + text], { type: "text/csv" }));
  tag("a", "", { href: address, download: "decisions.csv" }).click();
}
