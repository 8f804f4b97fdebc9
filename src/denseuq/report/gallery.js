// In a report, this chooses the test set and the image that the viewer shows.
const viewer = new Viewer(document.querySelector(".viewer"));
const { set, image } = document.querySelector("#viewer > form").elements;
const namesOf = (items) => items.map((item) => item.name);

function showImage() {
  remember("gallery", { set: set.value, image: image.value });
  viewer.show(index.sets[set.selectedIndex].cases[image.selectedIndex]);
}

function showSet(wantedImage) {
  const chosen = index.sets[set.selectedIndex];
  offer(image, namesOf(chosen.cases), wantedImage);
  const map = namesOf(chosen.layers).includes("total") ? "total" : "prediction";
  viewer.open(chosen, [chosen.models.length > 1 ? map : IMAGE, map]);
  showImage();
}

set.addEventListener("change", () => showSet(image.value));
image.addEventListener("change", showImage);
offer(set, namesOf(index.sets), remembered("gallery").set);
showSet(remembered("gallery").image);
