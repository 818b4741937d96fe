// Browsing the index's likely people, and one person's sightings.

import { $, ask, busy, counted, failure, fill, h } from "./common.js";
import { crops, sightingCard, timelines } from "./parts.js";
import { searchFor } from "./search.js";

const MORE = 24; // sightings at a time

const summary = (person) => `${counted(person.sightings, "sighting")}, ${counted(person.cameras.length, "camera")}`;

/** A list that grows by `next(length)`, which gives its next items, until it has `total`. */
function growing(items, total, next) {
  const list = h("ol.cards", {}, items);
  const more = h("button.more", { hidden: items.length >= total }, "Show more");
  more.onclick = async () => {
    more.disabled = true;
    try {
      const added = await next(list.childElementCount);
      list.append(...added);
      added[0]?.querySelector("a, button").focus({ preventScroll: true });
      Object.assign(more, { disabled: false, hidden: list.childElementCount >= total });
    } catch (error) {
      more.replaceWith(failure(error));
    }
  };
  return [list, more];
}

function personCard(person) {
  return h(
    "li",
    {},
    h(
      "a.card",
      { href: `#person/${person.id}` },
      h("span.shots.covers", { ariaHidden: true }, person.covers.map((seen) => crops(seen))),
      h("span.line", {}, h("strong", {}, `Person ${person.id}`), h("span.muted", {}, counted(person.detections, "detection"))),
      h("span.line.muted", {}, summary(person)),
    ),
  );
}

export async function showPeople() {
  if ($("people").querySelector(".cards")) return;
  fill($("people"), busy("Grouping sightings into people…"));
  try {
    const { total, people } = await ask("people");
    if (!total) {
      const advice = "The detector found no people in what was indexed. Look through the ";
      const text = h("p", {}, advice, h("a", { href: "#footage" }, "footage"), ", or add more with psjax index.");
      return fill($("people"), h("div.empty", {}, h("h1", {}, "Nobody is in this index"), text));
    }
    const note = "Grouped by appearance, the most seen first. One person may appear more than once.";
    fill(
      $("people"),
      h("div.heading", {}, h("h1", {}, counted(total, "likely person", "likely people")), h("p.muted", {}, note)),
      growing(people.map(personCard), total, async (skip) => (await ask(`people?skip=${skip}`)).people.map(personCard)),
    );
  } catch (error) {
    fill($("people"), failure(error));
  }
}

export async function showPerson(id) {
  const body = h("div", {}, busy("Loading…"));
  fill($("person"), h("a.back", { href: "#people" }, "‹ All people"), body);
  try {
    const person = await ask(`people/${encodeURIComponent(id)}`);
    const longest = person.all.toSorted((a, b) => b.detections - a.detections);
    const card = (seen) =>
      sightingCard(
        seen,
        h("span.muted", {}, counted(seen.detections, "detection")),
        h("button", { onclick: () => searchFor({ like: [seen] }) }, "More like this"),
      );
    const next = (skip) => longest.slice(skip, skip + MORE).map(card);
    const search = h("button.primary", { onclick: () => searchFor({ like: person.covers }) }, "Search for this person");
    fill(
      body,
      h("div.heading", {}, h("h1", {}, `Person ${person.id}`), h("p.muted", {}, `${summary(person)}; the longest first`), search),
      timelines(person.timelines, new Map(person.all.map((seen) => [seen.id, { seen }]))),
      growing(next(0), longest.length, next),
    );
  } catch (error) {
    fill(body, failure(error));
  }
}
