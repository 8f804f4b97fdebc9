// This part writes what is known of a case beside its pictures.
const UNITS = { mm3: "mm³", mm2: "mm²", m2: "m²" };
const ISSUE_WORDS = { kind: "Kind", labelled_as: "Labelled as", predicted_as: "Predicted as", annotator: "Annotator" };
const share = (number) => number.toFixed(2);
const unitOf = (row) => UNITS[row.unit] ?? row.unit;
// Bounds are rounded outwards, so that what is printed promises no more than they do.
const NOISE = 1e-7; // by which a whole number may have missed itself
const roundedDown = (number) =>
  (number + NOISE).toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2, roundingMode: "floor" });

function amount(number, roundingMode = "halfExpand") {
  const digits = number < 1000 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 };
  return number.toLocaleString("en", { ...digits, roundingMode });
}

// Lists the pairs of a term and its text, but for those without a text.
function listOf(pairs) {
  const list = tag("dl");
  for (const [term, text] of pairs) if (text) list.append(tag("dt", term), tag("dd", text));
  return list;
}

function linkTo(text, place, viewer) {
  return tag("button", text, { className: "link", onclick: () => viewer.mark(place, true) });
}

function classFacts(row, isHard) {
  const when = (column, worded) => row[column] != null && worded(row[column]);
  const upTo =
    row.size_high == null
      ? `${unitOf(row)} or more`
      : `to ${amount(row.size_high * (1 - NOISE), "ceil")} ${unitOf(row)}`;
  return listOf([
    ["Size", `${amount(row.size)} ${unitOf(row)}`],
    ["Its interval", when("size_low", (low) => `${amount(low * (1 + NOISE), "floor")} ${upTo}`)],
    ["True size", when("true_size", (size) => `${amount(size)} ${unitOf(row)}`)],
    ["Expected Dice", !isHard && share(row.expected_dice)],
    ["Dice bound", when("dice_low", (low) => `at least ${roundedDown(low)}`)],
    ["True Dice", when("dice", share)],
  ]);
}

function factsOf(item, facts, viewer) {
  const { classes = [], issue, isHard, measuredAt } = facts;
  const { set } = viewer;
  const shown = [];
  if (item.isUnfamiliar)
    shown.push(tag("p", "This image is unlike those that the model was trained on.", { className: "warning" }));
  if (item.wasSeen)
    shown.push(tag("p", "The model was trained or calibrated on this image.", { className: "warning" }));
  if (issue) {
    const words = Object.entries(ISSUE_WORDS).map(([column, term]) => [term, issue[column]]);
    shown.push(tag("h3", "The suspect label"), listOf([["Score", share(item.numbers.suspicion)], ...words]));
    if (issue.place) shown.push(linkTo("Zoom to the yellow box", issue.place, viewer));
  }
  const isAbsent = (row) => !row.size && row.dice == null && set.measured.length > 1;
  for (const row of classes.filter((row) => !isAbsent(row))) {
    shown.push(
      tag("h3", set.measured.length > 1 ? set.classes[row.class][0] : "The prediction"),
      classFacts(row, isHard),
    );
  }
  if (measuredAt)
    shown.push(tag("small", `Sizes are those of the prediction, which has ${measuredAt.join("×")} pixels.`));
  const absent = classes.filter(isAbsent).map((row) => set.classes[row.class][0]);
  if (absent.length) shown.push(tag("h3", "Not predicted"), tag("small", absent.join(", ")));
  if (!classes.length && "accuracy" in item.numbers) {
    shown.push(tag("h3", "Against the truth"), listOf([[about.accuracy, share(item.numbers.accuracy)]]));
  }
  return shown;
}

function objectsOf(item, { objects, isHard }, viewer) {
  if (!objects) return [];
  const count = item.numbers.objects;
  const heading = tag(
    "h3",
    objects.length < count ? `The largest ${objects.length} of ${count} objects` : `Objects: ${count}`,
  );
  if (!count) return [heading];
  const columns = [
    [`Size, ${unitOf(objects[0])}`, (row) => amount(row.size)],
    !isHard && ["Chance of being real", (row) => share(row.probability)],
    about.keepsObjects && ["Kept", (row) => (row.kept ? "yes" : "no")],
  ].filter(Boolean);
  const table = tag("table");
  table.insertRow().append(...["Object", ...columns.map(([title]) => title)].map((title) => tag("th", title)));
  for (const row of objects) {
    const kind = viewer.set.measured.length > 1 ? `${viewer.set.classes[row.class][0]} ` : "";
    const line = table.insertRow();
    line.insertCell().append(linkTo(`${kind}#${row.object}`, row.place, viewer));
    line.append(...columns.map(([, worded]) => tag("td", worded(row))));
  }
  return [heading, table];
}

// Draws a small picture of each alternative answer in the slice that is shown. A click lays it over the image.
function showAlternatives(section, viewer) {
  const { slice } = viewer.panes[1];
  const each = viewer.set.layers.filter(({ name }) => name.startsWith("alternative") && slice?.layers[name]);
  section.hidden = !each.length;
  section.style.setProperty("--aspect", viewer.item.frame.aspect);
  const buttons = each.map(({ name }) => tag("button", name, { onclick: () => viewer.chooseLayer(name) }));
  buttons.forEach((button) => button.prepend(tag("canvas")));
  section.lastElementChild.replaceChildren(...buttons);
  each.forEach((layer, place) =>
    draw(buttons[place].firstChild, slice, viewer.set, { about: layer, opacity: 1, outlines: [] }),
  );
}
