// Marking spans of the last minutes, or recording new ones, to teach them.

import { $, button, drawSpan, element, get, play, playButton, state } from "./common.js";
import { teach } from "./teaching.js";

const RECORD_S = 3, MOST_EXAMPLES = 20;
const examples = new Map(); // spans by their list items
let shown = { start: 0, end: 0 }, frozenAt = 0;

const chosen = (live) => live.sources.find(({ name }) => name === $("#mark-source").value);
const selection = () => ({ source: shown.source, start: +$("#from").value, end: +$("#to").value });

function showControls() {
  const { start, end } = selection(), length = shown.end - shown.start;
  const [left, right] = [start, end].map((time) => Math.min(1, Math.max(0, (time - shown.start) / length)));
  const isFull = examples.size >= MOST_EXAMPLES;
  $("#selection").hidden = !(right > left);
  Object.assign($("#selection").style, { left: `${100 * left}%`, right: `${100 - 100 * right}%` });
  $("#play-span").disabled = !(end > start);
  $("#add-span").disabled = !(end > start) || isFull;
  $("#name-it .primary").disabled = !examples.size && !(end > start);
  $("#no-examples").hidden = examples.size > 0;
}

function select(start = "", end = "") {
  [$("#from").value, $("#to").value] = [start, end];
  showControls();
}

async function showWindow() {
  const source = chosen(state.live), width = innerWidth < 640 ? 12 : 30;
  const oldest = source.held_from && source.held_from + 2; // which is not about to be overwritten
  $("#scroll").min = Math.min(0, Math.floor(oldest + width - frozenAt));
  $(".slider").hidden = $("#scroll").min === "0";
  const end = frozenAt + +$("#scroll").value;
  shown = { source: source.name, start: Math.max(oldest, end - width), end };
  const ticks = [0, 1, 2, 3].map((i) => shown.start + (i * (end - shown.start)) / 3);
  $("#axis").replaceChildren(...ticks.map((time) => element("span", {}, `${time.toFixed(1)} s`)));
  showControls();
  if (end > shown.start) await drawSpan($("#timeline canvas"), shown);
  else $("#timeline canvas").width = 1;
}

export async function showNow() {
  frozenAt = await timeNow();
  $("#scroll").value = 0;
  select();
  await showWindow();
}

const timeNow = async () => chosen(await get("live", { since: state.live.sources.map(({ time }) => time) })).time;

function addExample(span) {
  const item = element("li", {}, playButton(span), button("Remove", () => removeExamples(item)));
  examples.set(item, span);
  $("#examples").append(item);
  select();
}

function removeExamples(...items) {
  for (const item of items) {
    examples.delete(item);
    item.remove();
  }
  showControls();
}

$("#timeline").onpointerdown = (down) => {
  const timeline = $("#timeline"), box = timeline.getBoundingClientRect();
  const timeAt = ({ clientX }) => {
    const share = Math.min(1, Math.max(0, (clientX - box.left) / box.width));
    return +(shown.start + share * (shown.end - shown.start)).toFixed(2);
  };
  timeline.setPointerCapture(down.pointerId);
  timeline.onpointermove = (move) => select(...[timeAt(down), timeAt(move)].sort((a, b) => a - b));
  timeline.onlostpointercapture = () => (timeline.onpointermove = null);
};
$("#from").oninput = $("#to").oninput = showControls;
$("#scroll").onchange = showWindow;
$("#now").onclick = $("#mark-source").onchange = showNow;
$("#play-span").onclick = () => play(selection());
$("#add-span").onclick = () => addExample(selection());

$("#record").onclick = async ({ target }) => {
  const { textContent } = target, source = $("#mark-source").value;
  Object.assign(target, { disabled: true, textContent: "Make the sound now…" });
  try {
    const start = await timeNow();
    await new Promise((resolve) => setTimeout(resolve, 1000 * RECORD_S + 300));
    await showNow();
    if (frozenAt <= start) throw new Error("This source sent no audio.");
    addExample({ source, start, end: start + RECORD_S });
  } finally {
    Object.assign(target, { disabled: false, textContent });
  }
};

$("#name-it").onsubmit = (event) => {
  event.preventDefault();
  if (!$("#add-span").disabled) addExample(selection());
  const items = [...examples.keys()];
  return teach(event.target.label.value, [...examples.values()], () => removeExamples(...items));
};
