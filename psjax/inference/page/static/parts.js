// What several views show: crops, a frame with its people, timelines, a sighting's card and its player.

import { ask, busy, clock, clockSpan, closeDialog, counted, failure, fill, h, onClock, openDialog, span } from "./common.js";

const LEAST_DRAG = 8; // pixels on the screen
const MOST_ZOOM = 3;
const ALONG = 5; // crops on a card

export function when(seen) {
  if (seen.start_time) return clockSpan(seen.start_time, seen.end_time);
  return seen.seconds === null ? "still" : span(seen.start_seconds, seen.end_seconds);
}

export const place = (seen) => `${seen.camera}, ${when(seen)}`;

export function crops(seen, most = 1) {
  const count = Math.min(most, seen.detections);
  const box = h("span.crops");
  box.style.setProperty("--count", count);
  const onerror = () => fill(box, h("span.missing", { title: "The file has moved or changed" }, "No picture"));
  return fill(box, h("img", { loading: "lazy", alt: place(seen), onerror, src: `crops/${seen.id}.jpg?count=${count}` }));
}

function placed(element, [x1, y1, x2, y2], { width, height }) {
  const share = (length, whole) => `${(100 * length) / whole}%`;
  const size = { width: share(x2 - x1, width), height: share(y2 - y1, height) };
  Object.assign(element.style, { left: share(x1, width), top: share(y1, height), ...size });
  return element;
}

function stage(shot, ...boxes) {
  const element = h("div.stage", {}, h("img", { src: shot.picture, alt: shot.name ?? "", draggable: false }), ...boxes);
  element.style.setProperty("--shape", shot.width / shot.height);
  element.style.maxWidth = `${MOST_ZOOM * shot.width}px`;
  return element;
}

/** A picture whose people are buttons, and on which a box can be dragged. `choose(box, person)` gets either. */
export function picker(shot, choose) {
  const area = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
  const people = shot.people.toSorted((a, b) => a.box[0] + a.box[2] - b.box[0] - b.box[2]);
  let dragged = false;
  const buttons = people.map((person, i) => {
    const onclick = (event) => (dragged && event.detail) || choose(person.box, person);
    const button = h("button.box", { ariaLabel: `Search for number ${i + 1} from the left`, onclick });
    button.style.zIndex = people.filter((other) => area(other) > area(person)).length; // small ones stay in reach
    return placed(button, person.box, shot);
  });
  const element = stage(shot, ...buttons);
  element.classList.add("picker");
  element.onpointerdown = (down) => {
    if (down.button) return;
    const [bounds, outline, listening] = [element.getBoundingClientRect(), h("div.box.drawn"), new AbortController()];
    const within = (offset, length, whole) => Math.min(Math.max(offset / length, 0), 1) * whole;
    const corner = (pick, event) => [
      within(pick(down.clientX, event.clientX) - bounds.left, bounds.width, shot.width),
      within(pick(down.clientY, event.clientY) - bounds.top, bounds.height, shot.height),
    ];
    const boxTo = (event) => [...corner(Math.min, event), ...corner(Math.max, event)];
    const move = (event) => {
      dragged = Math.min(Math.abs(event.clientX - down.clientX), Math.abs(event.clientY - down.clientY)) > LEAST_DRAG;
      if (dragged) element.append(placed(outline, boxTo(event), shot));
    };
    const end = (event) => {
      listening.abort();
      outline.remove();
      if (dragged && event.type === "pointerup") choose(boxTo(event));
    };
    dragged = false;
    for (const [type, listener] of Object.entries({ pointermove: move, pointerup: end, pointercancel: end })) {
      window.addEventListener(type, listener, { signal: listening.signal });
    }
  };
  return element;
}

/** A lane for each camera. `marks` maps a sighting's id to its { seen, label, kind }. */
export function timelines({ cameras, span: axis }, marks) {
  const bar = (mark, length) => {
    const { seen, label = "", kind = "" } = marks.get(mark.id);
    const title = `Play ${place(seen)}`;
    // Each has a card, or a place in the query, that the keyboard reaches.
    const element = h(`button.${kind}`, { title, ariaLabel: title, tabIndex: -1, onclick: () => play(seen) }, label);
    element.style.setProperty("--from", `${(100 * mark.start) / (length || 1)}%`);
    element.style.setProperty("--long", `${(100 * (mark.end - mark.start)) / (length || 1)}%`);
    element.style.setProperty("--row", mark.row);
    return element;
  };
  const lane = (own, length) => {
    const element = h("span.lane", {}, own.map((mark) => bar(mark, length)));
    element.style.setProperty("--rows", own.reduce((most, { row }) => Math.max(most, row + 1), 1));
    return element;
  };
  const row = (name, content, label = "") => [h("span.name", { title: name }, name), content, h("span.muted", {}, label)];
  const rows = cameras.flatMap(({ camera, lane: own, stills }) => [
    ...(own ? row(camera, lane(own.marks, own.length), own.label) : []),
    ...(stills.length ? row(own ? "" : camera, h("span.muted", {}, `${counted(stills.length, "sighting")} in stills`)) : []),
  ]);
  if (axis) rows.push(...row("", h("span.muted.axis", {}, axis)));
  const empty = cameras.filter(({ lane: own, stills }) => !own && !stills.length).map(({ camera }) => camera);
  return h("div.timelines", {}, rows, empty.length > 0 && h("p.muted", {}, `None in ${empty.join(", ")}`));
}

export function sightingCard(seen, heading, ...actions) {
  const file = seen.source.split(/[\\/]/).pop();
  const name = seen.start_time || seen.camera.endsWith(file) ? seen.camera : `${seen.camera}/${file}`;
  const opener = { ariaLabel: `Play ${place(seen)}`, title: "Play", onclick: () => play(seen) };
  return h(
    "li.card",
    {},
    h("button.shots", opener, crops(seen, ALONG), h("span.play", { ariaHidden: true }, seen.detections > 1 ? "▶" : "⤢")),
    h(seen.start_time ? "div.line.where" : "div.line", {}, h("span.name", { title: `${seen.source} (${seen.id})` }, name), h("span.muted", {}, when(seen))),
    h("div.line", {}, heading, h("span.actions", {}, actions)),
  );
}

/** Plays a sighting's indexed frames at their own pace, while later ones are still being fetched. */
export async function play(seen) {
  const body = fill(openDialog(place(seen)), busy("Reading the footage…"));
  const frames = [];
  const [screen, time] = [h("div.screen"), h("output")];
  const slider = h("input", { type: "range", min: 0, value: 0, ariaLabel: "Frame" });
  const toggle = h("button.toggle", { onclick: () => run(!timer) });
  const link = h("a", { onclick: closeDialog }, "Show in the footage");
  let [timer, clip] = [0, null];

  function show(number) {
    const frame = frames[(slider.value = Math.min(number, frames.length - 1))];
    fill(screen, stage(frame, placed(h("div.box"), frame.box, frame)));
    if (frame.time) time.value = onClock(frame.time, 1).join(" ");
    else time.value = frame.seconds === null ? "" : clock(frame.seconds, 1);
    link.href = `#footage/videos/${clip.video}/${frame.seconds}`;
  }

  function run(playing) {
    clearTimeout(timer);
    toggle.textContent = playing ? "Pause" : "Play";
    const [now, next] = [frames[slider.value], frames[slider.valueAsNumber + 1]];
    const advance = () => {
      if (!body.isConnected) return;
      show((slider.valueAsNumber + 1) % clip.total);
      run(true);
    };
    timer = playing && setTimeout(advance, next ? Math.min(1000 * (next.seconds - now.seconds), 1000) : 600);
  }

  slider.oninput = () => {
    run(false);
    show(slider.valueAsNumber);
  };
  try {
    while (body.isConnected && frames.length < (clip?.total ?? 1)) {
      const first = !clip;
      clip = await ask(`clips/${seen.id}?skip=${frames.length}`);
      frames.push(...clip.frames);
      if (first) {
        slider.max = clip.total - 1;
        fill(body, screen, h("div.controls", {}, clip.total > 1 && [toggle, slider], time, clip.video && link));
        show(0);
        run(clip.total > 1 && !matchMedia("(prefers-reduced-motion)").matches);
      }
    }
  } catch (error) {
    run(false);
    fill(body, failure(error));
  }
}
