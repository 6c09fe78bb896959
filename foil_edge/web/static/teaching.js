// Teaching, its effect, and undo.

import { $, button, closeButton, element, notify, post } from "./common.js";

const heading = (text) => element("h2", {}, text);
const paragraph = (text) => element("p", { className: "hint" }, text);
const row = (tag, ...cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));

function effectTable(label, effects) {
  const change = ({ before, after }, field, unit) => {
    const [old, now] = [before, after].map((side) => (side?.[field] == null ? "–" : +side[field].toFixed(1) + unit));
    return old === now ? now : `${old} → ${now}`;
  };
  const rows = effects
    .map((effect) => [effect.label, change(effect, "found_percent", "%"), change(effect, "false_events_per_hour", "")])
    .filter(([name, ...cells]) => name === label || cells.join().includes("→"));
  if (!rows.length) return paragraph("Each class finds as many of its stored examples as before.");
  return element("table", {}, row("th", "Class", "Found", "False an hour"), ...rows.map((cells) => row("td", ...cells)));
}

// Calls `onSaved` once the model has changed, which may be after the user has insisted.
export async function teach(label, spans, onSaved = () => {}, force = false) {
  notify(heading(`Teaching “${label}”…`));
  const { saved, effects, conflicts, remarks } = await post("teach", { label, spans, force });
  const actions = element("div", { className: "group" }, closeButton());
  const details = [effectTable(label, effects), ...remarks.map(paragraph), actions];
  if (saved) {
    actions.prepend(button("Undo", undo));
    notify(heading(`Learned as “${label}”`), ...details);
    onSaved();
  } else if (conflicts.length) {
    actions.prepend(button("Teach anyway", () => teach(label, spans, onSaved, true)));
    const losses = conflicts.map((each) => `“${each.label}” could lose ${Math.round(each.lost_points)}% of what it finds.`);
    notify(heading("Not taught yet"), ...losses.map(paragraph), ...details);
  } else {
    notify(heading("Nothing new to learn"), ...remarks.map(paragraph), actions);
  }
}

export async function undo() {
  notify(heading("Undoing…"));
  const { undone } = await post("undo", {});
  notify(heading("Undone"), paragraph(undone), closeButton());
}
$("#undo").onclick = undo;
