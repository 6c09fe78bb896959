// What the views share: elements, the API, spectrograms and playback.

export const $ = (selector) => document.querySelector(selector);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const state = { live: null, classes: [] };

// Strings become text nodes, so no name is ever read as markup.
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}
export const button = (text, onclick, more) => element("button", { type: "button", onclick, ...more }, text);
export const nameOf = (text, tag = "div") => element(tag, { className: "name", title: text }, text);

export function notify(...children) {
  $("#notice").replaceChildren(...children);
  $("#notice").hidden = !children.length;
}
export const closeButton = () => button("Close", () => notify());

export class Refusal extends Error {}

async function request(path, options) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${localStorage.token ?? ""}` };
  const response = await fetch(`api/${path}`, { headers, ...options });
  if (response.status === 401 && !$("#sign-in").open) $("#sign-in").showModal();
  if (!response.ok) throw new Refusal((await response.json()).error);
  return response.headers.get("Content-Type") === "audio/wav" ? response.blob() : response.json();
}
export function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== "" && value != null);
  return request(`${path}?${new URLSearchParams(given)}`, { signal: AbortSignal.timeout(8000) });
}
export const post = (path, body) => request(path, { method: "POST", body: JSON.stringify(body) });

// The end of a date input's day, in local time, as Unix time.
export const endOfDay = (day) => (day ? new Date(`${day}T24:00`) / 1000 : null);

export const BANDS = 64;
export const COLUMNS_PER_S = 25;
const STOPS = [[8, 6, 26], [60, 18, 104], [160, 44, 118], [240, 104, 88], [254, 190, 128], [252, 253, 200]];
const COLOURS = Array.from({ length: 256 }, (_, level) => {
  const at = (level / 256) * (STOPS.length - 1), low = Math.floor(at);
  return [...STOPS[low].map((value, i) => value + (at - low) * (STOPS[low + 1][i] - value)), 255];
});

// Scroll new columns in from the right.
export function pushColumns(canvas, base64) {
  const levels = atob(base64), width = levels.length / BANDS;
  if (!width) return;
  const image = new ImageData(width, BANDS), context = canvas.getContext("2d");
  for (let i = 0; i < levels.length; i++) {
    const pixel = (BANDS - 1 - (i % BANDS)) * width + Math.floor(i / BANDS);
    image.data.set(COLOURS[levels.charCodeAt(i)], 4 * pixel);
  }
  context.drawImage(canvas, -width, 0);
  context.putImageData(image, canvas.width - width, 0);
}

export async function drawSpan(canvas, span) {
  const { spectrogram } = await get("spectrogram", span);
  Object.assign(canvas, { width: atob(spectrogram).length / BANDS, height: BANDS });
  pushColumns(canvas, spectrogram);
}

const player = new Audio();
export async function play(span) {
  const wav = await get("audio", span);
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(wav);
  await player.play();
}

// A spectrogram that plays its span, or an empty tile if there is none.
export function playButton(span) {
  const canvas = element("canvas", {});
  if (span) drawSpan(canvas, span).catch(() => {}); // the tile stays dark, and playing says why
  return button(canvas, () => play(span), { className: "play", ariaLabel: "Play", disabled: !span });
}
