// Sensitivity for each class, and events by hour.

import { $, button, element, endOfDay, get, nameOf, percent, post, state } from "./common.js";

const MOST_ROWS = 40;

function classRow({ label, sensitivity }) {
  const figure = element("output", { className: "hint" }), reset = button("Reset", () => save(null));
  const slider = element("input", { type: "range", min: 0, max: 1, step: 0.05, ariaLabel: `Sensitivity of ${label}` });
  const show = (value) => {
    slider.value = value ?? 0.5;
    figure.textContent = value === null ? "Default" : percent(value);
    reset.disabled = value === null;
  };
  const save = async (value) => {
    state.classes = (await post("sensitivity", { label, sensitivity: value })).classes;
    show(value);
  };
  slider.oninput = () => show(+slider.value);
  slider.onchange = () => save(+slider.value);
  show(sensitivity);
  return element("li", {}, nameOf(label), slider, figure, reset);
}

export function showClasses() {
  const wanted = $("#find-class").value.toLowerCase();
  const found = state.classes.filter(({ label }) => label.toLowerCase().includes(wanted));
  found.sort((a, b) => (a.sensitivity === null) - (b.sensitivity === null));
  $("#classes").replaceChildren(...found.slice(0, MOST_ROWS).map(classRow));
  const rest = found.length - MOST_ROWS;
  $("#more-classes").textContent = rest > 0 ? `${rest} more. Search to find them.` : found.length ? "" : "No class matches.";
}
$("#find-class").oninput = showClasses;

export async function showHours() {
  const until = endOfDay($("#hours-day").value) ?? (new Date().setMinutes(60, 0, 0) / 1000);
  const { start, counts } = await get("hours", { until, source: $("#hours-source").value });
  const hourName = (hour) => new Date(1000 * (start + 3600 * hour)).toLocaleTimeString([], { hour: "numeric" });
  const rows = Object.entries(counts).map(([label, hours]) => ({ label, hours, total: hours.reduce((a, b) => a + b) }));
  rows.sort((a, b) => b.total - a.total);
  const most = Math.max(...rows.map(({ hours }) => Math.max(...hours)));
  const cell = (count, hour) => {
    const node = element("td", { title: `${hourName(hour)}: ${count}` });
    node.style.setProperty("--share", percent(count && 0.2 + (0.8 * count) / most));
    return node;
  };
  const title = (text, colSpan = 1) => element("th", { className: "hint", colSpan }, text);
  $("#hours").hidden = !rows.length;
  $("#hours").replaceChildren(
    element("tr", {}, title("Class"), ...[0, 6, 12, 18].map((hour) => title(hourName(hour), 6)), title("Total")),
    ...rows.slice(0, MOST_ROWS).map(({ label, hours, total }) =>
      element("tr", {}, nameOf(label, "th"), ...hours.map(cell), element("th", {}, total.toLocaleString()))),
  );
  const rest = rows.length > MOST_ROWS ? ` ${rows.length - MOST_ROWS} rarer classes are not shown.` : "";
  $("#hours-note").textContent = rows.length ? `The strongest colour is ${most} in an hour.${rest}` : "No events in these 24 hours.";
}
$("#hours-day").onchange = $("#hours-source").onchange = showHours;
