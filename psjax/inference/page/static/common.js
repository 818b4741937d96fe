// Building elements, and asking the server. Text only ever becomes text nodes, so a file's name stays text.

export const $ = (id) => document.getElementById(id);

/** An element from "tag.class", properties, and children, of which null and false are left out. */
export function h(kind, properties = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes.filter(Boolean));
  return fill(element, ...(children.length ? children : element.childNodes));
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const counted = (count, noun, plural = `${noun}s`) => `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;

export function clock(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals));
  const minutes = Math.floor(rounded / 60);
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return minutes < 60 ? `${minutes}:${rest}` : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

export const span = (start, end) => (clock(start) === clock(end) ? clock(start) : `${clock(start)}–${clock(end)}`);

/** A time in ISO 8601 as its date and its time of day, in the index's zone and not the browser's. */
export const onClock = (time, decimals = 0) => [time.slice(0, 10), time.slice(11, decimals ? 20 + decimals : 19)];

export function clockSpan(start, end) {
  const [[firstDay, first], [lastDay, last]] = [onClock(start), onClock(end)];
  if (firstDay !== lastDay) return `${firstDay} ${first} – ${lastDay} ${last}`;
  return first === last ? `${firstDay} ${first}` : `${firstDay} ${first}–${last}`;
}

/** The response, or an error whose message is for the user. A body is a file, or a value to send as JSON. */
export async function request(path, body) {
  const json = { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const sent = body === undefined ? {} : { method: "POST", ...(body instanceof Blob ? { body } : json) };
  const response = await fetch(`api/${path}`, { priority: "high", ...sent }).catch(() => {
    throw new Error("psjax is not answering. Run `psjax open` again, and use the address that it prints.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const ask = async (path, body) => (await request(path, body)).json();

export const busy = (text) => h("p.empty.busy", { role: "status" }, text);
export const failure = (error) => h("p.notice.error", { role: "alert" }, error.message);

export function showError(error) {
  $("error").hidden = false;
  fill($("error"), h("span", {}, error.message), h("button", { onclick: () => ($("error").hidden = true) }, "Dismiss"));
}

/** Shows the dialog with a new, empty body. That is off the page again once the dialog is closed or reused. */
export function openDialog(title) {
  const body = h("div");
  $("dialog-title").textContent = title;
  fill($("dialog-body"), body);
  $("dialog").showModal();
  return body;
}

export const closeDialog = () => $("dialog").close();

$("close").onclick = closeDialog;
$("dialog").onclose = () => $("dialog").open || fill($("dialog-body"));
