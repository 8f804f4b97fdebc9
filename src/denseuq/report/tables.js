// Each table's rows in the order that they were written, which is that of its downloads and of links to its cells.
const written = new Map();
const boxes = [...document.querySelectorAll("details.table")];

function sort(box, heading, order) {
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = order;
  const sign = order === "ascending" ? 1 : -1;
  const isNumber = heading.classList.contains("n");
  const text = (row) => row.cells[heading.cellIndex].textContent;
  // A row that knows the truth follows the others, in either order, and a row with no value follows that.
  const rank = (row) => (text(row) === "-" ? 2 : Number(isNumber && "last" in row.dataset));
  const byText = (a, b) => text(a).localeCompare(text(b), "en", { numeric: true });
  const byNumber = (a, b) => parseFloat(text(a)) - parseFloat(text(b));
  const compare = isNumber ? byNumber : byText;
  const body = box.querySelector("tbody");
  body.append(...[...body.rows].sort((a, b) => rank(a) - rank(b) || sign * compare(a, b)));
  box.querySelector(".scroll").scrollTop = 0;
}

function nextOrder(heading) {
  const first = heading.dataset.better === "higher" ? "descending" : "ascending";
  return heading.ariaSort === first ? { ascending: "descending", descending: "ascending" }[first] : first;
}

const wordsOf = (text) => text.toLowerCase().match(/[^\s,:()]+/g) ?? [];

// A word that the table holds is matched whole, so `base` is not `base_paper_loss`. Any other is taken as the start
// of a word, or of a part of one.
function matcher(typed, vocabulary) {
  if (vocabulary.has(typed)) return (word) => word === typed;
  return (word) => word.startsWith(typed) || [..."_-/."].some((mark) => word.includes(mark + typed));
}

function filter(box) {
  const rows = written.get(box);
  const namesIn = (row) => [...row.querySelectorAll("td:not(.n)")].flatMap((cell) => wordsOf(cell.textContent));
  const labels = rows.map(namesIn);
  const vocabulary = new Set(labels.flat());
  const matchers = wordsOf(box.querySelector("input").value).map((typed) => matcher(typed, vocabulary));
  rows.forEach((row, place) => (row.hidden = !matchers.every((matches) => labels[place].some(matches))));
  box.querySelector(".scroll").scrollTop = 0;
  const shown = rows.filter((row) => !row.hidden).length;
  box.querySelector("output").textContent = shown < rows.length ? `${shown} of ${rows.length} rows` : "";
}

function download(box, format) {
  const { head, rows, tail, page_break, rows_on_a_page } = JSON.parse(box.querySelector("script").textContent)[format];
  const shown = [...box.querySelector("tbody").rows].filter((row) => !row.hidden);
  const lines = shown.flatMap((row, place) => {
    const line = rows[written.get(box).indexOf(row)];
    return page_break && place && place % rows_on_a_page === 0 ? [page_break, line] : [line];
  });
  if (format === "tex") lines.push(tail);
  else if (lines.length) lines[0] += tail;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([[head, ...lines, ""].join("\n")]));
  link.download = `${box.id}.${format}`;
  link.click();
}

for (const box of boxes) {
  written.set(box, [...box.querySelector("tbody").rows]);
  box.querySelector("input").addEventListener("input", () => filter(box));
  for (const button of box.querySelectorAll("th button")) {
    button.addEventListener("click", () => sort(box, button.parentElement, nextOrder(button.parentElement)));
  }
  for (const button of box.querySelectorAll("[data-format]")) {
    button.addEventListener("click", () => download(box, button.dataset.format));
  }
}

// An address is an id, or a table's id with a row and a column.
function follow(address) {
  const [id, row, column] = decodeURIComponent(address.slice(1)).split(":");
  let target = document.getElementById(id);
  if (!target || target.matches("section")) return;
  if (row) {
    target.querySelector("input").value = "";
    filter(target);
    target = written.get(target)[row].cells[column];
  }
  for (let box = target.closest("details"); box; box = box.parentElement.closest("details")) box.open = true;
  document.querySelector(".found")?.classList.remove("found");
  target.classList.add("found");
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: target.matches("td, tr") ? "center" : "start", inline: "end" });
}

addEventListener("hashchange", () => follow(location.hash));
addEventListener("click", (event) => {
  // A second click on one link changes no address.
  if (event.target.closest("a")?.hash === location.hash && location.hash) setTimeout(follow, 0, location.hash);
});

// Back loads the page afresh, so what the reader had opened, sorted and filtered is stored when they leave it.
const foldable = [...document.querySelectorAll("details")];
// The page may have been written again since, with other tables.
const KEY = JSON.stringify([location.pathname, foldable.length, document.querySelectorAll("th").length]);

function remember() {
  const tables = boxes.map((box) => ({
    words: box.querySelector("input").value,
    column: box.querySelector("[aria-sort]")?.cellIndex,
    order: box.querySelector("[aria-sort]")?.ariaSort,
  }));
  storage()?.setItem(KEY, JSON.stringify({ tables, open: foldable.map((box) => box.open) }));
}

function restore({ tables, open }) {
  foldable.forEach((box, place) => (box.open = open[place]));
  boxes.forEach((box, place) => {
    const { words, column, order } = tables[place];
    if (order) sort(box, box.querySelector("thead").lastElementChild.cells[column], order);
    box.querySelector("input").value = words;
    filter(box);
  });
}

// A browser that blocks cookies refuses this storage too. Back then shows the tables as they were written.
function storage() {
  try {
    return sessionStorage;
  } catch {
    return null;
  }
}

addEventListener("pagehide", remember);
const stored = JSON.parse(storage()?.getItem(KEY) ?? "null");
const cameBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
if (cameBack && stored) restore(stored);
else follow(location.hash);
