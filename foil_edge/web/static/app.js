// Polling, and which view is shown.

import { showClasses, showHours } from "./classes.js";
import { $, Refusal, closeButton, element, get, notify, state } from "./common.js";
import { showEvents } from "./events.js";
import { showSources } from "./live.js";
import { showNow } from "./marking.js";

const POLL_MS = 500;
const VIEWS = { listen: showEvents, teach: showNow, classes: showClasses, activity: showHours };
const currentView = () => Object.keys(VIEWS).find((name) => location.hash === `#${name}`) ?? "listen";

function showView() {
  for (const name in VIEWS) {
    $(`#view-${name}`).hidden = name !== currentView();
    $(`nav [href="#${name}"]`).ariaCurrent = name === currentView() ? "page" : null;
  }
  return state.live && VIEWS[currentView()]();
}

async function loadClasses() {
  const { classes, undo } = await get("classes");
  const labels = (list) => JSON.stringify(list.map(({ label }) => label));
  const changed = labels(classes) !== labels(state.classes);
  state.classes = classes;
  Object.assign($("#undo"), { disabled: undo === null, textContent: undo === null ? "Undo" : `Undo “${undo}”` });
  if (!changed) return;
  $("#labels").replaceChildren(...classes.map(({ label }) => new Option(label, label)));
  showClasses();
}

async function update() {
  const last = state.live, live = await get("live", { since: last?.sources.map(({ time }) => time) });
  if (last && live.session !== last.session) return location.reload();
  state.live = live;
  showSources(live.sources);
  const summary = (answer) => JSON.stringify([answer?.revision, answer?.sources.map(({ classes }) => classes)]);
  if (!last) {
    for (const choice of document.querySelectorAll(".source-choice")) {
      choice.append(...live.sources.map(({ name }) => new Option(name, name)));
      choice.hidden = live.sources.length < 2;
    }
    await Promise.all([loadClasses(), showView()]);
  } else if (summary(live) !== summary(last)) {
    await Promise.all([loadClasses(), currentView() === "listen" && showEvents()]);
  }
}

async function poll() {
  try {
    if (!document.hidden && !$("#sign-in").open) await update();
    $("#offline").hidden = true;
  } catch (error) {
    $("#offline").hidden = error instanceof Refusal;
  }
  setTimeout(poll, POLL_MS);
}

$("#sign-in form").onsubmit = ({ target }) => void (localStorage.token = target.token.value.trim());
addEventListener("hashchange", showView);
addEventListener("unhandledrejection", ({ reason }) => {
  if (reason.name === "AbortError") return; // one playback has replaced another
  notify(element("h2", {}, "That did not work"), element("p", {}, reason.message), closeButton());
});
showView();
poll();
