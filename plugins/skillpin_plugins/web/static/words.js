// Numbers, times and names, for people.

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${Number((share * 100).toPrecision(3))}%`;
export const AGES = [["1h", "Last hour"], ["24h", "Last 24 hours"], ["7d", "Last 7 days"], ["30d", "Last 30 days"]];
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const label = (name) => sentence(name.replaceAll("_", " "));
export const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
export const size = (bytes) => {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 3);
  return power ? `${(bytes / 1000 ** power).toFixed(1)} ${["kB", "MB", "GB"][power - 1]}` : count(bytes, "byte");
};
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

/** Cuts names to `most` characters. Each keeps its start, and the part that tells it from the one most like it. */
export function distinct(names, most) {
  const sharedLength = (one, other) => [...one].findIndex((letter, index) => letter !== [...other][index]);
  return names.map((name) => {
    const letters = [...name];
    if (letters.length <= most) return name;
    const head = Math.floor(most / 3);
    const differsAt = Math.max(0, ...names.map((other) => sharedLength(name, other)));
    const room = most - head - 1;
    const part = (from, length) => letters.slice(from, from + length).join("");
    const isInTheMiddle = differsAt >= head && differsAt < letters.length - room;
    if (!isInTheMiddle) return `${part(0, head)}…${part(letters.length - room, room)}`;
    return `${part(0, head)}…${part(Math.max(differsAt - 3, head), room - 1)}…`;
  });
}

/** A step's path, such as `each[3].pay`, in words. */
export const place = (path) => path.replace(/\[(\d+)\]/g, ", item $1").replaceAll(".", " › ");

/** The journal's `by`, which is `web:Ada` for an answer from this page. */
export const person = (by) => by?.replace(/^web:(.*)/, "$1 (web view)") ?? "someone";
