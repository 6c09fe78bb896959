// A card for each source.

import { $, BANDS, COLUMNS_PER_S, element, nameOf, percent, pushColumns } from "./common.js";

const SHOWN_S = 12, QUIETEST_DB = -80;
const STATES = {
  listening: "Listening", no_device: "Waiting for the source", stalled: "Stalled",
  muted: "Muted", behind: "Falling behind", failed: "Failed",
};
let cards = [];

function meter(label) {
  const fill = element("div", { className: "fill" }), mark = element("div", { className: "threshold" });
  const figure = element("output", { ariaLive: "off" }), track = element("div", { className: "track" }, fill, mark);
  const node = element("div", { className: "meter" }, nameOf(label), track, figure);
  node.show = (share, text, threshold) => {
    fill.style.width = percent(Math.max(0, share));
    figure.textContent = text;
    mark.hidden = threshold === undefined;
    if (mark.hidden) return;
    mark.style.left = percent(threshold);
    track.title = `Threshold: ${percent(threshold)}`;
  };
  return node;
}

function card(name) {
  const state = element("span", {}), detail = element("p", { className: "detail" });
  const canvas = element("canvas", { width: SHOWN_S * COLUMNS_PER_S, height: BANDS });
  const level = meter("Level"), scores = element("div", { className: "scores" });
  const count = element("span", { className: "hint" });
  const missed = element("a", { href: "#teach", onclick: () => ($("#mark-source").value = name) }, "It missed something");
  level.classList.add("level");
  const node = element(
    "article", { className: "card source" },
    element("div", { className: "bar" }, nameOf(name, "h2"), state), detail, canvas, level, scores,
    element("div", { className: "bar" }, missed, count),
  );
  let meters = new Map();
  node.show = (source) => {
    Object.assign(state, { className: `state ${source.state}`, textContent: STATES[source.state] });
    detail.textContent = source.detail;
    pushColumns(canvas, source.spectrogram);
    const hearing = ["listening", "behind"].includes(source.state);
    level.show(hearing * (1 - source.level_db / QUIETEST_DB), hearing ? `${Math.round(source.level_db)} dB` : "–");
    if (meters.size !== source.scores.length || source.scores.some(({ label }) => !meters.has(label))) {
      meters = new Map(source.scores.map(({ label }) => [label, meters.get(label) ?? meter(label)]));
      scores.replaceChildren(...meters.values());
    }
    for (const { label, score, threshold, sounding } of source.scores) {
      meters.get(label).show(score, percent(score), threshold);
      meters.get(label).classList.toggle("sounding", sounding);
    }
    count.textContent = source.classes > meters.size ? `The nearest ${meters.size} of ${source.classes} classes` : "";
  };
  return node;
}

export function showSources(sources) {
  if (!cards.length) $("#sources").append(...(cards = sources.map(({ name }) => card(name))));
  sources.forEach((source, i) => cards[i].show(source));
}
