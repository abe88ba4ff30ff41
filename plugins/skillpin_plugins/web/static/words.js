// Numbers, times and names, for people.

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${Number((share * 100).toPrecision(3))}%`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const label = (name) => sentence(name.replaceAll("_", " "));
export const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
export const between = (start, end) => (new Date(end) - new Date(start)) / 1000;

export function duration(seconds) {
  if (seconds === null || seconds === undefined) return "";
  if (seconds < 0.9995) return seconds > 0 && seconds < 0.001 ? "<1 ms" : `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} h ${minutes % 60} min` : `${Math.floor(minutes / 1440)} days`;
}

export const clock = (time) => new Date(time).toLocaleTimeString();
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export function ago(time) {
  const minutes = Math.floor(between(time, Date.now()) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h ago` : `${count(Math.floor(minutes / 1440), "day")} ago`;
}

/** The journal's `by`, which is `web:Ada` for an answer from this page. */
export const person = (by) => by?.replace(/^web:(.*)/, "$1 (web view)") ?? "someone";
