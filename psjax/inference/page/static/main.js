// Starts the page, and shows the view that the address names after its #.

import { $, ask, counted, showError } from "./common.js";
import { setUpFootage, showFootage } from "./footage.js";
import { showPeople, showPerson } from "./people.js";
import { setUpPhotos } from "./photos.js";
import { setUpSearch } from "./search.js";

const VIEWS = {
  people: showPeople,
  person: showPerson,
  footage: (kind, number, at) => showFootage(`${kind}/${number}`, at),
  search: () => {},
};

function route(event) {
  const [named, ...rest] = location.hash.slice(1).split("/");
  const view = Object.hasOwn(VIEWS, named) ? named : "people";
  for (const name of Object.keys(VIEWS)) $(name).hidden = name !== view;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${view === "person" ? "people" : view}` ? "page" : null;
  }
  VIEWS[view](...rest);
  if (event) {
    $(view).focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

try {
  const index = await ask("index");
  document.title = `${index.name} – psjax`;
  $("index-name").textContent = index.name;
  $("index-counts").textContent = `${counted(index.cameras.length, "camera")}, ${counted(index.sightings, "sighting")}`;
  const [heading, ...lines] = index.omissions;
  $("omissions").hidden = !heading;
  $("omissions").firstChild.textContent = heading;
  $("omissions").lastChild.textContent = lines.join("\n");
  setUpSearch(index);
  setUpFootage(index);
  setUpPhotos();
  addEventListener("hashchange", route);
  route();
} catch (error) {
  showError(error);
}
