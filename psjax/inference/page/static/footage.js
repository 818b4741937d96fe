// Scrubbing through a video, or a camera's stills, and choosing someone there.

import { $, ask, busy, clock, counted, failure, fill, h, onClock } from "./common.js";
import { picker } from "./parts.js";
import { hasQuery, searchFor, viewOf } from "./search.js";

const STEP = 1 / 3; // seconds

let reels = [];
let shot = null; // what is on the screen
let wanted = null; // what is to be, while one request at a time is under way
let loading = false;

const reel = () => reels[$("reel").selectedIndex];

export function setUpFootage(index) {
  reels = index.reels;
  const label = ({ name, stills, length }) => `${name} (${stills ? counted(stills, "still") : clock(length)})`;
  for (const each of reels) $("reel").append(h("option", { value: each.path }, label(each)));
  $("reel").onchange = () => go(0);
  $("scrubber").oninput = () => go($("scrubber").valueAsNumber);
  $("earlier").onclick = () => shot?.before.length && go(shot.before[0]);
  $("later").onclick = () => shot?.after.length && go(shot.after[0]);
}

/** With a reel's path and a position, or else where it was left. */
export function showFootage(path, at) {
  if (!reels.length) return fill($("footage"), h("p.empty", {}, "No footage is indexed yet."));
  $("adding").hidden = !hasQuery();
  const known = reels.some((each) => each.path === path);
  if (known) $("reel").value = path;
  if (known || !shot) go(Number(at) || 0);
}

async function go(at) {
  const { path, stills, length } = reel();
  Object.assign($("scrubber"), { max: stills ? stills - 1 : length + 1e-3, step: stills ? 1 : STEP, value: at });
  $("position").value = $("scrubber").ariaValueText = stills ? `${at + 1} of ${stills}` : `${clock(at, 1)} of ${clock(length)}`;
  wanted = `${path}?at=${stills ? at : at.toFixed(3)}`;
  if (loading) return;
  if (!shot) fill($("frame"), busy("Reading the footage…"));
  $("frame").ariaBusy = loading = true;
  for (let asked; asked !== wanted; ) {
    asked = wanted;
    try {
      show(await ask(asked));
    } catch (error) {
      shot = null;
      fill($("footage-hint"));
      fill($("frame"), failure(error));
    }
  }
  $("frame").ariaBusy = loading = false;
}

function show(answer) {
  shot = answer;
  const choose = (box, seen) => {
    const adding = hasQuery() && $("adding").control.checked;
    searchFor(seen ? { like: [seen] } : { views: [viewOf(answer, box)] }, adding);
  };
  fill($("frame"), picker(answer, choose));
  const hint = answer.people.length ? "Click someone to search for them, or drag a box." : "Nobody was found here. Drag a box to search.";
  fill($("footage-hint"), reel().stills && `${answer.name}. `, answer.time && `${onClock(answer.time, 1).join(" ")}. `, hint);
  $("earlier").ariaDisabled = !answer.before.length;
  $("later").ariaDisabled = !answer.after.length;
}
