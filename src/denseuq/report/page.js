const element = (id) => document.getElementById(id);
const sets = JSON.parse(element("sets").textContent);
const { set, image, method, map } = document.querySelector("#viewer form").elements;

function offer(select, names) {
  const chosen = select.selectedOptions[0]?.text;
  select.replaceChildren(...names.map((name) => new Option(name)));
  select.selectedIndex = Math.max(names.indexOf(chosen), 0);
}

function legendEntry([name, colour]) {
  const entry = document.createElement("span");
  entry.textContent = name;
  entry.style.borderColor = `rgb(${colour})`;
  return entry;
}

function show() {
  const chosen = sets[set.selectedIndex];
  element("legend").replaceChildren(...chosen.legend.map(legendEntry));
  offer(image, chosen.images.map((each) => each.name));
  offer(method, chosen.methods.map((each) => each.name));
  const maps = chosen.methods[method.selectedIndex].maps[image.selectedIndex];
  const pictures = { ...chosen.images[image.selectedIndex], mean: maps.mean, map: maps[map.value] };
  for (const role of ["image", "truth", "mean", "map"]) {
    element(`shown-${role}`).hidden = !pictures[role];
    if (pictures[role]) element(`shown-${role}`).src = pictures[role];
  }
  element("scale").hidden = !pictures.map;
  element("no-map").hidden = Boolean(pictures.map);
  element("no-map").textContent = `${method.value} has no ${map.value} map here.`;
  const top = chosen.tops[map.value];
  element("middle").textContent = Number((top / 4).toPrecision(3));
  element("top").textContent = `${Number(top.toPrecision(3))} ${["noise", "novelty"].includes(map.value) ? "" : chosen.unit}`;
}

element("viewer").hidden = !sets.length;
if (sets.length) {
  offer(set, sets.map((each) => each.name));
  offer(map, ["total", "aleatoric", "epistemic", "latent", "noise", "novelty"]);
  set.form.addEventListener("change", show);
  show();
}
