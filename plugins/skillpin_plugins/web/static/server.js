// Talks to the server, and keeps asking it.

/** `fields` are the errors of a form, each with the `path` of its field. */
export class Refusal extends Error {
  constructor(status, { message, code, fields = [] }) {
    super(message);
    Object.assign(this, { status, code, fields });
  }
}

function query(values) {
  const text = String(new URLSearchParams(Object.entries(values ?? {}).filter(([, value]) => value)));
  return text && `?${text}`;
}

/** The address of one of the server's routes. */
export const route = (name, values) => `ui/${name}${query(values)}`;

/** The address of one of the pages. */
export const link = (page, values) => `#/${page}${query(values)}`;

// An id of 19 digits must be shown as it is, and not as the nearest float.
function exactly(key, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && context ? JSON.rawJSON(context.source) : value;
}

async function ask(address, options) {
  let response, text;
  try {
    response = await fetch(address, options);
    text = await response.text();
  } catch {
    throw new Refusal(0, { message: "The server cannot be reached." });
  }
  if (response.ok) return JSON.parse(text, exactly);
  const isOurs = response.headers.get("content-type") === "application/json";
  throw new Refusal(response.status, isOurs ? JSON.parse(text).error : { message: `The server said ${response.status}.` });
}

export const get = (name, values) => ask(route(name, values));

/** The ways to sign in, and the `user` who has: their verified `name`, their `roles`, and what they `may` do. */
export const session = {};

/** Whether to offer an action. Whoever may start runs may also cancel and answer those of which they are the `starter`. */
export function may(action, starter) {
  const { user } = session;
  if (!user) return true; // The server has the last word.
  return user.may[action] || (user.may.start && starter === user.name);
}

export async function readSession() {
  Object.assign(session, await get("session"));
}

export async function send(name, body, method = "POST") {
  const headers = { "Content-Type": "application/json" };
  const reply = await ask(route(name), { method, headers, body: JSON.stringify(body) });
  refresh();
  return reply;
}

/** Stores a file, and gives the JSON that stands for it. */
export function upload(file) {
  const headers = { "Content-Type": file.type || "application/octet-stream", "X-Skillpin-Upload": "1" };
  return ask(route("upload", { name: file.name }), { method: "POST", headers, body: file });
}

/** Has whatever polls ask again now. */
export const refresh = () => dispatchEvent(new Event("acted"));

/**
 * Calls `work` now and again, until `signal` aborts: after the seconds that it gives, or sooner after an action.
 * A slow server is asked less often, and one whose page is hidden not at all.
 */
export async function poll(signal, work) {
  let wake, isDue;
  const hurry = () => {
    isDue = true;
    wake?.();
  };
  addEventListener("acted", hurry, { signal });
  document.addEventListener("visibilitychange", hurry, { signal });
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    const started = performance.now();
    isDue = false;
    const seconds = document.hidden && !isFirst ? 60 : await work();
    if (isDue) continue;
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, Math.max(seconds * 1000, Math.min(4 * (performance.now() - started), 10000)));
    });
  }
}
