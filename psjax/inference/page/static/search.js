// The query, which every view can begin or add to, and its hits.

import { $, ask, busy, failure, fill, h, onClock, request, showError } from "./common.js";
import { crops, place, play, sightingCard, timelines } from "./parts.js";

const MORE = 12; // hits at a time
const MOST = 500;

const query = { views: [], like: [], unlike: [], top: MORE };
let latest = 0; // the number of the search whose answer is awaited

export const hasQuery = () => query.views.length + query.like.length > 0;

/** Searches for { views, like }: afresh, or added to the current query. */
export function searchFor({ views = [], like = [] }, adding = false) {
  if (!adding) reset();
  const isOther = (seen) => !like.some(({ id }) => id === seen.id);
  query.views.push(...views);
  query.like = [...query.like.filter(isOther), ...like];
  query.unlike = query.unlike.filter(isOther);
  location.hash = "search";
  refresh();
}

/** A view of the query: a box, or null for all, of a picture that the server has shown. */
export function viewOf(shot, box) {
  const [x1, y1, x2, y2] = box ?? [0, 0, shot.width, shot.height];
  const [canvas, image] = [h("canvas", { width: 80, height: 192, role: "img", ariaLabel: shot.name }), new Image()];
  image.onload = () => {
    const [scale, fit] = [image.width / shot.width, Math.min(canvas.width / (x2 - x1), canvas.height / (y2 - y1))];
    const [width, height] = [(x2 - x1) * fit, (y2 - y1) * fit];
    const part = [x1, y1, x2 - x1, y2 - y1].map((length) => length * scale);
    canvas.getContext("2d").drawImage(image, ...part, (canvas.width - width) / 2, (canvas.height - height) / 2, width, height);
  };
  image.src = shot.picture;
  return { asked: { ...shot.view, box }, name: shot.name, canvas };
}

export function setUpSearch(index) {
  for (const name of index.cameras) {
    $("cameras").append(h("label", {}, h("input", { type: "checkbox", name: "camera", value: name, defaultChecked: true }), name));
  }
  $("cameras").hidden = $("filters").others.parentElement.hidden = index.cameras.length < 2;
  if (index.start) $("filters").start.placeholder = onClock(index.start).join(" ");
  $("filter-box").open = matchMedia("(min-width: 760px)").matches;
  $("filters").onchange = () => refresh();
  $("filters").onsubmit = (event) => event.preventDefault();
  $("save").onclick = save;
  $("clear").onclick = () => {
    searchFor({});
    $("search").focus();
  };
  refresh();
}

function reset() {
  Object.assign(query, { views: [], like: [], unlike: [], top: MORE });
  $("filters").reset();
  fill($("found"));
}

function asked() {
  const [form, ids] = [new FormData($("filters")), (sightings) => sightings.map(({ id }) => id)];
  const cameras = form.getAll("camera");
  const all = cameras.length === $("cameras").elements.length;
  if (!cameras.length) throw new Error("No camera is chosen. Tick at least one.");
  return {
    views: query.views.map((view) => view.asked),
    like: ids(query.like),
    unlike: ids(query.unlike),
    top: query.top,
    cameras: all ? [] : cameras,
    others: form.has("others"),
    start: form.get("start").trim(),
    end: form.get("end").trim(),
  };
}

/** Searches again. `focus` is the place, among the hits' buttons, that the keyboard goes to afterwards. */
async function refresh(focus) {
  const number = ++latest;
  $("search").classList.toggle("asking", hasQuery());
  if (!hasQuery()) return;
  showQuery();
  $("results").ariaBusy = true;
  if (!$("found").childElementCount) {
    $("verdict").hidden = true;
    fill($("found"), busy("Searching…"));
  }
  let answer;
  try {
    answer = await ask("search", asked());
  } catch (error) {
    answer = error;
  }
  if (number !== latest) return;
  $("results").ariaBusy = false;
  $("verdict").hidden = $("save").disabled = answer instanceof Error;
  if (answer instanceof Error) return fill($("found"), failure(answer));
  showHits(answer);
  const buttons = $("found").querySelectorAll(".card .actions button");
  if (focus !== undefined) (buttons[focus] ?? $("search")).focus({ preventScroll: true });
}

function showQuery() {
  const chip = (list) => (item) => {
    const onclick = () => {
      list.splice(list.indexOf(item), 1);
      $("search").focus({ preventScroll: true });
      refresh();
    };
    const name = item.name ?? place(item);
    const picture = item.canvas ?? h("button.shots", { ariaLabel: `Play ${name}`, onclick: () => play(item) }, crops(item));
    return h("div.chip", { title: name }, picture, h("button.remove", { ariaLabel: `Remove ${name}`, onclick }, "×"));
  };
  fill($("wanted"), query.views.map(chip(query.views)), query.like.map(chip(query.like)));
  fill($("unwanted"), query.unlike.map(chip(query.unlike)));
  $("rejections").hidden = !query.unlike.length;
}

function showHits({ hits, verdict, timelines: cameras }) {
  const kind = (hit) => (hit.stands_out === false ? "weak" : "");
  $("verdict").textContent = verdict;
  $("verdict").className = `notice ${hits.some((hit) => hit.stands_out) ? "good" : ""}`;
  const marks = new Map([
    ...hits.map((seen, i) => [seen.id, { seen, label: i + 1, kind: kind(seen) }]),
    ...query.like.map((seen) => [seen.id, { seen, label: "✓", kind: "given" }]),
  ]);
  const cards = hits.map((hit, i) => {
    const judge = (list, side) => () => {
      if (![...query.like, ...query.unlike].some(({ id }) => id === hit.id)) query[list].push(hit);
      refresh(2 * i + side);
    };
    const doubt = h("span.muted", { title: "Different people can look this alike in this camera" }, " unsure");
    const score = h("span", { title: "Similarity" }, hit.similarity.toFixed(2), kind(hit) && doubt);
    return sightingCard(
      hit,
      h("span.rank", {}, h(`b.${kind(hit)}`, {}, i + 1), score),
      h("button.yes", { ariaLabel: `Accept hit ${i + 1}`, title: "This is the person", onclick: judge("like", 0) }, "✓ Yes"),
      h("button.no", { ariaLabel: `Reject hit ${i + 1}`, title: "This is someone else", onclick: judge("unlike", 1) }, "✕ No"),
    );
  });
  const more = () => {
    query.top = Math.min(query.top + MORE, MOST);
    refresh(2 * hits.length);
  };
  fill(
    $("found"),
    hits.length > 0 && timelines(cameras, marks),
    h("ol.cards", {}, cards),
    hits.length === query.top && query.top < MOST && h("button.more", { onclick: more }, "Show more"),
  );
}

async function save() {
  if ($("save").ariaBusy === "true") return;
  Object.assign($("save"), { ariaBusy: true, textContent: "Saving…" });
  try {
    const href = URL.createObjectURL(await (await request("report", asked())).blob());
    h("a", { href, download: "person-search.html" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    showError(error);
  }
  Object.assign($("save"), { ariaBusy: false, textContent: "Save report" });
}
