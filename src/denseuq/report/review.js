// This part lists the cases, moves among them, and takes the decisions.
const element = (id) => document.getElementById(id);
const [set] = index.sets;
const cases = set.cases;
const viewer = new Viewer(document.querySelector(".viewer"));
const { sort, show, find } = document.querySelector("nav form").elements;
const collator = new Intl.Collator("en", { numeric: true });
const QUEUE = "the queue";
// Each order has the number that it reads, and whether the highest comes first.
const ORDERS = {
  "expected Dice, lowest first": ["expected_dice", false],
  "Dice bound, lowest first": ["dice_low", false],
  [`true ${about.accuracy}, lowest first`]: ["accuracy", false],
  "size, largest first": ["size", true],
  "size, smallest first": ["size", false],
  "objects, most first": ["objects", true],
};
const QUEUED_BY = { label: "suspicion", expected_dice: "expected_dice" };
const NUMBERS = {
  expected_dice: "expected Dice",
  dice_low: "Dice bound",
  accuracy: `true ${about.accuracy}`,
  priority: about.order.replaceAll("_", " "),
};
const FILTERS = {
  all: () => true,
  undecided: (item) => !item.said.decision,
  accepted: (item) => item.said.decision === "accepted",
  rejected: (item) => item.said.decision === "rejected",
  "with a note": (item) => item.said.note,
  "changed since decided": (item) => item.said.earlier,
  unfamiliar: (item) => item.isUnfamiliar,
};
let listed = []; // the cases in the chosen order, whether or not the filter hides them
let current = null;
let lastDecided = null;
let usedThePointer = false;

const addressOf = (item) => `#${encodeURIComponent(item.name)}`;
const addressed = () => cases.find((item) => addressOf(item) === location.hash);

function isWanted(item) {
  const text = `${item.name} ${item.said.note}`.toLowerCase();
  return (
    FILTERS[show.value](item) &&
    find.value
      .toLowerCase()
      .split(/\s+/)
      .every((word) => text.includes(word))
  );
}

function markRow(item) {
  item.said = decisionOf(item);
  item.row.firstChild.className = `${item.said.decision} ${item.said.note && "noted"}`;
  item.row.hidden = !isWanted(item);
}

function count() {
  const decided = (decision) => cases.filter((item) => item.said.decision === decision).length;
  const [accepted, rejected] = ["accepted", "rejected"].map(decided);
  element("progress").value = `${accepted} accepted, ${rejected} rejected, ${cases.length - accepted - rejected} to go`;
  element("listed").value = `${cases.filter((item) => !item.row.hidden).length} of ${cases.length} cases`;
}

function list() {
  const [column, isDescending] = ORDERS[sort.value] ?? [QUEUED_BY[about.order] ?? "priority"];
  const valueOf = (item) => (item.numbers[column] ?? NaN) * (isDescending ? -1 : 1);
  const byNumber = (one, other) => isNaN(valueOf(one)) - isNaN(valueOf(other)) || valueOf(one) - valueOf(other);
  const worded = { dice_low: roundedDown, expected_dice: share, accuracy: share }[column] ?? amount;
  element("number").textContent = cases.some((item) => column in item.numbers) ? (NUMBERS[column] ?? column) : "";
  listed = [...cases];
  if (sort.value !== QUEUE)
    listed.sort(sort.value in ORDERS ? byNumber : (one, other) => collator.compare(one.name, other.name));
  for (const item of cases) {
    const number = item.numbers[column];
    item.row.firstChild.lastChild.textContent = number == null ? "" : worded(number);
    markRow(item);
  }
  const rows = new DocumentFragment();
  for (const item of listed) rows.append(item.row);
  element("cases").replaceChildren(rows);
  element("cases").scrollTop = 0;
  remember("review", { sort: sort.value, show: show.value, find: find.value });
  count();
}

// Returns the nearest listed case after the current one or, for a step of -1, before it.
function neighbour(step) {
  for (let place = listed.indexOf(current) + step; listed[place]; place += step) {
    if (!listed[place].row.hidden) return listed[place];
  }
}

function showDecision() {
  const { decision, note, earlier } = current.said;
  for (const name of ["accepted", "rejected"]) element(name).ariaPressed = decision === name;
  if (element("note").value !== note) element("note").value = note;
  element("earlier").hidden = !earlier;
  element("earlier").textContent =
    `Another ${about.order === "label" ? "label" : "prediction"} of this image was ${earlier}. This one is undecided.`;
}

async function open(item) {
  current?.row.firstChild.removeAttribute("aria-current");
  current = item;
  item.row.firstChild.ariaCurrent = "true";
  element("name").textContent = item.name;
  element("rank").textContent = `${cases.indexOf(item) + 1} of ${cases.length} in the queue`;
  showDecision();
  const [facts] = await Promise.all([
    chunkOf(item.shared.chunks[0]).then(
      (chunk) => chunk.facts,
      () => null,
    ),
    viewer.show(item),
  ]);
  if (item !== current) return;
  item.hasFailed = !facts;
  element("facts").replaceChildren(...(facts ? factsOf(item, facts, viewer) : []));
  element("objects").replaceChildren(...(facts ? objectsOf(item, facts, viewer) : []));
  if (facts?.issue) viewer.mark(facts.issue.place);
  if (facts?.issue?.annotator) viewer.chooseLayer(`truth of ${facts.issue.annotator}`);
  const rows = element("cases");
  rows.scrollTop = clamped(
    rows.scrollTop,
    item.row.offsetTop + 3 * item.row.offsetHeight - rows.clientHeight,
    item.row.offsetTop,
  );
  document.body.dataset.shown = item.name;
  const next = neighbour(1);
  if (next) setTimeout(() => sliceOf(next, -1, next.firstSlice).catch(() => null)); // it is named once it is opened
}

function goTo(item) {
  if (!item || item === current) return;
  open(item);
  history.pushState(null, "", addressOf(item));
}

function change(what) {
  record(current, what);
  markRow(current);
  showDecision();
  count();
}

function decide(decision) {
  if (current.hasFailed) return;
  change({ decision });
  lastDecided = current;
  goTo(neighbour(1));
}

// Takes back the decision on this case or, if it has none, the last one that was made.
function undo() {
  if (!current.said.decision) goTo(lastDecided);
  if (current.said.decision) change({ decision: "" });
}

function nextMap() {
  const maps = set.layers.filter(({ kind }) => kind !== "classes").map(({ name }) => name);
  viewer.chooseLayer(maps[(maps.indexOf(viewer.panes[1].layer.value) + 1) % maps.length]);
}

const KEYS = {
  a: () => decide("accepted"),
  r: () => decide("rejected"),
  u: undo,
  n: () => element("note").focus(),
  j: () => goTo(neighbour(1)),
  k: () => goTo(neighbour(-1)),
  m: nextMap,
  p: () => viewer.controls.both.click(),
  o: () => viewer.controls.prediction.click(),
  t: () => viewer.controls.truth.click(),
  ...Object.fromEntries([1, 2, 3, 4].map((number) => [number, () => viewer.chooseLayer(`alternative ${number}`)])),
};

addEventListener("keydown", (event) => {
  const { target } = event;
  usedThePointer = false;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.matches?.("textarea, select, [type=search]")) {
    // Letters belong to these, until they are left.
    if (event.key !== "Escape" && (event.key !== "Enter" || event.shiftKey || target.matches("select"))) return;
    target.blur();
    return event.preventDefault();
  }
  const arrow = target.matches?.("input") ? null : { ArrowRight: "j", ArrowLeft: "k" }[event.key];
  const key = arrow ?? event.key.toLowerCase();
  if (key in KEYS) {
    // A key that is held down decides nothing, and goes on only as fast as cases appear.
    if (!event.repeat || ("jk".includes(key) && viewer.root.ariaBusy === "false")) KEYS[key]();
  } else if (!viewer.press(event.key)) return;
  event.preventDefault();
});
addEventListener("pointerdown", () => (usedThePointer = true));
addEventListener("change", ({ target }) => usedThePointer && target.matches("select") && target.blur());

for (const item of cases) {
  item.row = tag("li");
  item.row.append(tag("a", "", { href: addressOf(item) }));
  // Long names often differ only at their ends, so it is the middle that gives way.
  const name = tag("span");
  name.append(...item.name.split(/(?=.{8}$)/su).map((part) => tag("i", part)));
  item.row.firstChild.append(name, tag("small"));
}
const kept = remembered("review");
const orders = Object.keys(ORDERS).filter((name) => cases.some((item) => ORDERS[name][0] in item.numbers));
offer(sort, [QUEUE, ...orders, "name"], kept.sort);
offer(
  show,
  Object.keys(FILTERS).filter((name) => name !== "unfamiliar" || cases.some(FILTERS.unfamiliar)),
  kept.show,
);
find.value = kept.find ?? "";
const firstListed = () => listed.find((item) => !item.row.hidden);
for (const select of [sort, show]) {
  select.addEventListener("change", () => {
    list();
    goTo(firstListed());
  });
}
find.addEventListener("input", list);
find.addEventListener("change", () => current.row.hidden && goTo(firstListed()));
for (const name of ["accepted", "rejected"]) {
  element(name).addEventListener("click", (event) => {
    if (event.detail > 1) return; // a double click would also decide on the next case
    if (current.said.decision === name) undo();
    else decide(name);
  });
}
element("next").addEventListener("click", KEYS.j);
element("previous").addEventListener("click", KEYS.k);
element("note").addEventListener("input", () => change({ note: element("note").value }));
element("download").addEventListener("click", () => downloadDecisions(cases));
viewer.root.addEventListener("shown", () => showAlternatives(element("alternatives"), viewer));
addEventListener("popstate", () => open(addressed() ?? cases[0]));
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
addEventListener("storage", () => {
  // another tab has decided
  cases.forEach(markRow);
  showDecision();
  count();
});

const layers = set.layers.map(({ name }) => name);
const usual = about.order === "label" ? [layers.find(isTruth)] : ["relative", "total", layers.find(isTruth)];
const onTheRight = usual.find((name) => layers.includes(name)) ?? "prediction";
const outlineSuffices = set.measured.length === 1 || onTheRight === "prediction";
viewer.open(set, [outlineSuffices ? IMAGE : "prediction", onTheRight]);
list();
const first = addressed() ?? firstListed() ?? cases[0];
history.replaceState(null, "", addressOf(first));
open(first);
