// Each table's rows in the order that they were written, which is that of its downloads and of links to its cells.
const written = new Map();

function sort(body, heading) {
  const first = heading.dataset.better === "higher" ? "descending" : "ascending";
  const order = heading.ariaSort === first ? { ascending: "descending", descending: "ascending" }[first] : first;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = order;
  const sign = order === "ascending" ? 1 : -1;
  const text = (row) => row.cells[heading.cellIndex].textContent;
  const isMissing = (row) => text(row) === "-";
  const byText = (a, b) => text(a).localeCompare(text(b), "en", { numeric: true });
  const byNumber = (a, b) => parseFloat(text(a)) - parseFloat(text(b));
  const compare = heading.classList.contains("n") ? byNumber : byText;
  body.append(...[...body.rows].sort((a, b) => isMissing(a) - isMissing(b) || sign * compare(a, b)));
}

function filter(box) {
  const words = box.querySelector("input").value.toLowerCase().split(/\s+/);
  const rows = written.get(box);
  for (const row of rows) {
    const labels = [...row.cells].filter((cell) => !cell.classList.contains("n")).map((cell) => cell.textContent);
    row.hidden = !words.every((word) => labels.join(" ").toLowerCase().includes(word));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  box.querySelector("output").textContent = shown < rows.length ? `${shown} of ${rows.length} rows` : "";
}

function download(box, format) {
  const { head, rows, tail } = JSON.parse(box.querySelector("script").textContent)[format];
  const shown = [...box.querySelector("tbody").rows].filter((row) => !row.hidden);
  const lines = shown.map((row) => rows[written.get(box).indexOf(row)]);
  if (format === "tex") lines.push(tail);
  else if (lines.length) lines[0] += tail;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([[head, ...lines, ""].join("\n")]));
  link.download = `${box.id}.${format}`;
  link.click();
}

for (const box of document.querySelectorAll("details.table")) {
  const body = box.querySelector("tbody");
  written.set(box, [...body.rows]);
  box.querySelector("input").addEventListener("input", () => filter(box));
  for (const button of box.querySelectorAll("th button")) {
    button.addEventListener("click", () => sort(body, button.parentElement));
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
  target.scrollIntoView({ block: target.matches("td, tr") ? "center" : "start", inline: "end" });
}

addEventListener("hashchange", () => follow(location.hash));
addEventListener("click", (event) => {
  // A second click on one link changes no address.
  if (event.target.closest("a")?.hash === location.hash && location.hash) setTimeout(follow, 0, location.hash);
});
follow(location.hash);
