// The list of events, with its filters, corrections and keys.

import { $, button, element, endOfDay, get, nameOf, percent, playButton, state } from "./common.js";
import { teach } from "./teaching.js";

const LOUD_LABEL = "(loud sound)";
let rows = new Map(), pageStarts = [], asked = 0;

function askClass(spans) {
  const dialog = $("#other"), form = $("#other form");
  form.reset();
  dialog.returnValue = "";
  dialog.onclose = () => dialog.returnValue && teach(form.label.value, spans);
  dialog.showModal();
}

function eventRow(event) {
  const spans = [{ event: event.id }], at = new Date(1000 * event.at);
  const isToday = at.toDateString() === new Date().toDateString();
  const isOpen = event.end === null && event.session === state.live.session;
  const facts = [
    isToday ? at.toLocaleTimeString() : at.toLocaleString(),
    (state.live.sources.length > 1 || event.source !== state.live.sources[0].name) && event.source,
    isOpen ? "going on" : event.end !== null && `${(event.end - event.start).toFixed(1)} s`,
    event.label !== LOUD_LABEL && percent(event.score),
  ];
  const text = element("div", {}, nameOf(event.label), element("p", { className: "hint" }, facts.filter(Boolean).join(" · ")));
  if (event.taught_as) text.append(element("p", { className: "taught" }, `Taught as ${event.taught_as}`));
  const actions = event.has_audio
    ? [
        button("Right", () => teach(event.label, spans), { name: "r", disabled: event.label === LOUD_LABEL }),
        button("Other…", () => askClass(spans), { name: "o" }),
        button("Background", () => teach("background", spans), { name: "b" }),
      ]
    : [element("span", { className: "hint" }, "Its audio was not kept")];
  const player = Object.assign(playButton(event.has_audio && spans[0]), { name: "p" });
  return element("li", { className: "event", tabIndex: -1 }, player, text, element("div", { className: "group" }, ...actions));
}

export async function showEvents() {
  const { day, ...filters } = Object.fromEntries(new FormData($("#filters"))), number = ++asked;
  const { events, more } = await get("events", { ...filters, until: endOfDay(day), before: pageStarts.at(-1) });
  if (number !== asked) return;
  // A row that has not changed is kept, with its picture. The focus stays with its event.
  const focused = [...rows].find(([, row]) => row.node.contains(document.activeElement))?.[0];
  rows = new Map(events.map((event) => {
    const json = JSON.stringify(event), old = rows.get(event.id);
    return [event.id, old?.json === json ? old : { json, node: eventRow(event) }];
  }));
  $("#events").replaceChildren(...[...rows.values()].map(({ node }) => node));
  rows.get(focused)?.node.focus({ preventScroll: true });
  $("#no-events").hidden = events.length > 0;
  $("#older").hidden = !more;
  $("#newer").hidden = !pageStarts.length;
}

function turnTo(starts) {
  pageStarts = starts;
  return showEvents();
}
$("#filters").oninput = () => turnTo([]);
$("#filters").onsubmit = (event) => event.preventDefault();
$("#older").onclick = () => turnTo([...pageStarts, [...rows.keys()].at(-1)]);
$("#newer").onclick = () => turnTo(pageStarts.slice(0, -1));

addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("input, select, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || event.repeat || $("#view-listen").hidden) return;
  const key = event.key.toLowerCase(), row = event.target.closest(".event");
  if (key === "u") $("#undo").click();
  else if (key === "j") (row ? row.nextElementSibling : $(".event"))?.focus();
  else if (key === "k") (row ? row.previousElementSibling : $(".event"))?.focus();
  else if (["p", "r", "o", "b"].includes(key)) row?.querySelector(`[name=${key}]`)?.click();
  else return;
  event.preventDefault();
});
