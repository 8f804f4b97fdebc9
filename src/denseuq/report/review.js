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
let isShown = false;
let pending = Promise.resolve();

// Keys may come faster than cases load. Each waits its turn, so that a decision is on the case that was shown.
function inTurn(action) {
  pending = pending.then(action).catch(reportError);
}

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
  await viewer.show(item);
  const facts = await chunkOf(item.shared.chunks[0]).then(
    (chunk) => chunk.facts,
    () => null,
  );
  isShown = Boolean(facts);
  element("facts").replaceChildren(...(facts ? factsOf(item, facts, viewer) : []));
  element("objects").replaceChildren(...(facts ? objectsOf(item, facts, viewer) : []));
  if (facts?.issue) viewer.mark(facts.issue.place);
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

async function goTo(item) {
  if (!item || item === current) return;
  const opening = open(item);
  history.pushState(null, "", addressOf(item));
  await opening;
}

function change(what) {
  record(current, what);
  markRow(current);
  showDecision();
  count();
}

function decide(decision) {
  if (!isShown) return;
  change({ decision });
  if (decision) return goTo(neighbour(1));
}

function nextMap() {
  const maps = set.layers.filter(({ kind }) => kind !== "classes").map(({ name }) => name);
  viewer.chooseLayer(maps[(maps.indexOf(viewer.panes[1].layer.value) + 1) % maps.length]);
}

const DECIDING = { a: "accepted", r: "rejected", u: "" };
const KEYS = {
  j: () => goTo(neighbour(1)),
  k: () => goTo(neighbour(-1)),
  m: nextMap,
  p: () => viewer.controls.both.click(),
  o: () => viewer.controls.prediction.click(),
  t: () => viewer.controls.truth.click(),
  ...Object.fromEntries(Object.entries(DECIDING).map(([key, decision]) => [key, () => decide(decision)])),
  ...Object.fromEntries([1, 2, 3, 4].map((number) => [number, () => viewer.chooseLayer(`alternative ${number}`)])),
};

addEventListener("keydown", (event) => {
  const { target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target === element("note") || target === find) {
    if (event.key !== "Escape" && (event.key !== "Enter" || event.shiftKey)) return;
    target.blur();
    return event.preventDefault();
  }
  const arrow = target.matches?.("select, input") ? null : { ArrowRight: "j", ArrowLeft: "k" }[event.key];
  const key = arrow ?? event.key.toLowerCase();
  if (key === "n") element("note").focus();
  else if (key in KEYS) {
    // A key that is held down must neither decide on unseen cases nor run on after it is let go.
    if (!event.repeat || (!(key in DECIDING) && viewer.root.ariaBusy === "false")) inTurn(KEYS[key]);
  } else if (!viewer.press(event.key)) return;
  event.preventDefault();
});

for (const item of cases) {
  item.row = tag("li");
  item.row.append(tag("a", "", { href: addressOf(item) }));
  item.row.firstChild.append(tag("span", item.name), tag("small"));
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
    inTurn(() => goTo(firstListed()));
  });
}
find.addEventListener("input", list);
find.addEventListener("change", () => inTurn(() => current.row.hidden && goTo(firstListed())));
for (const name of ["accepted", "rejected"]) {
  element(name).addEventListener("click", () => inTurn(() => decide(current.said.decision === name ? "" : name)));
}
element("next").addEventListener("click", () => inTurn(KEYS.j));
element("previous").addEventListener("click", () => inTurn(KEYS.k));
element("note").addEventListener("input", () => change({ note: element("note").value }));
element("download").addEventListener("click", () => inTurn(() => downloadDecisions(cases)));
viewer.root.addEventListener("shown", () => showAlternatives(element("alternatives"), viewer));
addEventListener("popstate", () => inTurn(() => open(addressed() ?? cases[0])));
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
addEventListener("storage", () => {
  // another tab has decided
  cases.forEach(markRow);
  showDecision();
  count();
});

const has = (name) => set.layers.some((layer) => layer.name === name);
const isAMask = set.measured.length === 1;
const onTheRight = about.order === "label" ? ["truth", "truth 1"] : ["relative", "total", "truth", "prediction"];
viewer.open(set, [isAMask ? IMAGE : "prediction", onTheRight.find(has)]);
list();
const first = addressed() ?? firstListed() ?? cases[0];
history.replaceState(null, "", addressOf(first));
inTurn(() => open(first));
