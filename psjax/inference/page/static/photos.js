// A photo as a query: chosen, dropped or pasted.

import { $, ask, busy, closeDialog, failure, fill, h, openDialog } from "./common.js";
import { picker } from "./parts.js";
import { hasQuery, searchFor, viewOf } from "./search.js";

const MOST_MEGABYTES = 64;

export function setUpPhotos() {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  $("add-photo").onclick = () => $("photo-file").click();
  $("photo-file").onchange = () => {
    take($("photo-file").files);
    $("photo-file").value = "";
  };
  document.onpaste = (event) => take(event.clipboardData.files);
  document.ondragover = (event) => {
    event.preventDefault();
    $("drop").hidden = !hasFiles(event);
  };
  document.ondragleave = (event) => ($("drop").hidden ||= !event.relatedTarget);
  document.ondrop = (event) => {
    event.preventDefault();
    $("drop").hidden = true;
    take(event.dataTransfer.files);
  };
}

async function take([file, ...others]) {
  if (!file) return;
  const body = fill(openDialog(file.name), busy("Looking for people…"));
  try {
    if (others.length) throw new Error("Add one photo at a time, so that you can say who is meant in each.");
    if (file.size >= MOST_MEGABYTES * 2 ** 20) throw new Error(`${file.name} is over ${MOST_MEGABYTES} MB. Choose a smaller photo.`);
    const shot = await ask(`photos?name=${encodeURIComponent(file.name)}`, file);
    const adding = h("input", { type: "checkbox" });
    const choose = (box) => {
      closeDialog();
      searchFor({ views: [viewOf(shot, box)] }, adding.checked);
    };
    const whole = h(`button.${shot.is_crop ? "primary" : ""}`, { onclick: () => choose(null) }, "Use the whole picture");
    const otherwise = shot.is_crop ? "This has the shape of one person's crop." : "Drag a box around the person.";
    const hint = shot.people.length ? "Click the person, or drag a box." : otherwise;
    fill(
      body,
      h("div.screen", {}, picker(shot, choose)),
      h("div.controls", {}, h("p.muted", {}, hint), hasQuery() && h("label", {}, adding, "Add to the current search"), whole),
    );
    (body.querySelector("button.box") ?? whole).focus();
  } catch (error) {
    fill(body, failure(error));
  }
}
