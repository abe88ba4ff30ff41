// Shows the page that the address names, and keeps it and the menu up to date.
//
// A page is a module with `title`, `menu` and `open()`. That gives a function, which is called again and again with
// the values in the address. It gives the `content` to show, in how many `seconds` to ask again, and perhaps the
// `subject` for the window's title and a function to call once it is `shown`.

import { h, show } from "./dom.js";
import * as health from "./pages/health.js";
import * as inbox from "./pages/inbox.js";
import * as run from "./pages/run.js";
import * as runs from "./pages/runs.js";
import * as schedules from "./pages/schedules.js";
import { signIn } from "./pages/signin.js";
import * as skills from "./pages/skills.js";
import * as start from "./pages/start.js";
import * as upgrades from "./pages/upgrades.js";
import { forgetDrafts } from "./parts/drafts.js";
import { menu } from "./parts/menu.js";
import { arrive } from "./scrolling.js";
import { Refusal, get, link, poll, readSession, send, session } from "./server.js";

const PAGES = new Map(Object.entries({ runs, run, start, inbox, skills, upgrades, health, schedules }));
const [header, main, trouble] = ["header", "main", "#trouble"].map((name) => document.querySelector(name));
let current = {};
let summary = null;
let signOutFailure = null;
let polling = new AbortController();

function navigate() {
  const [, name, query] = location.hash.match(/^#\/(\w*)\??(.*)/) ?? [];
  const page = PAGES.get(name) ?? runs;
  const values = Object.fromEntries(new URLSearchParams(query));
  const restoreScroll = arrive();
  if (page !== current.page || values.id !== current.id) {
    main.replaceChildren(h("p.loading", null, "Loading…"));
    if (current.page) main.focus();
    scrollTo(0, 0);
    current = { page, id: values.id, load: page.open() };
  }
  polling.abort();
  const { signal } = (polling = new AbortController());
  let isFirst = true;
  showMenu();
  poll(signal, async () => {
    try {
      if (!session.user) await readSession();
      const { content, seconds, subject, shown } = await current.load(values);
      if (signal.aborted) return 0;
      current.subject = subject;
      show(main, content);
      show(trouble);
      showMenu();
      if (isFirst && !restoreScroll()) shown?.();
      isFirst = false;
      return seconds;
    } catch (error) {
      if (!signal.aborted) showFailure(error);
      return 2;
    }
  });
  poll(signal, async () => {
    summary = await get("summary").catch(() => summary);
    if (!signal.aborted) showMenu();
    return 2;
  });
}

function showMenu() {
  const failure = signOutFailure && h("p.problem", { role: "alert" }, `You are still signed in. ${signOutFailure}`);
  show(header, menu(current.page?.menu, summary, signOut), failure);
  const names = [current.subject, current.page?.title ?? "Sign in", summary?.project, "skillpin"];
  document.title = names.filter(Boolean).join(" · ");
}

async function signOut() {
  try {
    await send("session", {}, "DELETE");
    forgetDrafts();
    showSignIn();
  } catch (error) {
    signOutFailure = error.message;
    showMenu();
  }
}

function showSignIn() {
  polling.abort();
  [current, summary, signOutFailure, session.user] = [{}, null, null, null];
  showMenu();
  show(trouble);
  main.replaceChildren(signIn(navigate));
  main.querySelector("button, input").focus();
}

function showFailure(error) {
  if (!(error instanceof Refusal)) reportError(error);
  if (error.status === 401) {
    showSignIn();
  } else if (error.status === 403) {
    show(main, h("section.card.empty", null, h("h1", null, "Not allowed"), h("p", null, error.message)));
  } else if (error.status === 400 || error.status === 404) {
    const back = h("a.button", { href: link("runs") }, "Back to the runs");
    show(main, h("section.card.empty", null, h("h1", null, "Nothing to show"), h("p", null, error.message), back));
  } else {
    show(trouble, `${error.message} What you see may be out of date. Trying again…`);
  }
}

addEventListener("hashchange", navigate);
navigate();
