// "May I move this pin?" For each pack: what would change, its libraries, its canaries, and a replay on the new code.

import { h } from "../dom.js";
import { runLinks, runsOf, titleOf } from "../parts/figures.js";
import { changeList, fault, fileAndLine } from "../parts/findings.js";
import { form } from "../parts/form.js";
import { chooser, empty, heading, row, table, when } from "../parts/layout.js";
import { replayReport } from "../parts/replay.js";
import { badge, notice } from "../parts/status.js";
import { get, link, may, send } from "../server.js";
import { AGES, number } from "../words.js";

export const [title, menu] = ["Upgrades", "upgrades"];

const LOST_SECONDS = 60; // After so long without a word of a replay, its server is taken to be gone.

const packOf = (pin) => pin.split("/")[0];
const period = (age) => new Map(AGES).get(age).toLowerCase();
const part = (name, key, ...content) => h("section.stack", { "data-key": key }, h("h3", null, name), content);

/** The verdict on one place of a move, and the notes that go with it. `tried` is the result of a replay that still holds. */
function verdict(move, place, plan, tried) {
  if (!place.can_move) return [badge("failed", "Cannot move"), place.notes];
  if (plan.is_refused) return [badge("failed", "Cannot move"), ["The upgrade is refused, for the errors above."]];
  const replayed = tried?.moves.find(({ pin, to }) => pin === move.pin && to === move.to)?.places.find(({ file }) => file === place.file);
  if (replayed && !replayed.can_move) return [badge("failed", "Held back by the replay"), replayed.notes];
  if (replayed && tried.replays.length && !tried.is_refused) return [badge("succeeded", "May move: the same results"), place.notes];
  return [badge("pending", "Fits, but is not replayed"), place.notes];
}

function moved(move, plan, tried) {
  const places = move.places.map((place) => {
    const [sign, notes] = verdict(move, place, plan, tried);
    return h("li", null, sign, " ", h("code", null, fileAndLine(place)), notes.map((note) => h("div.muted.text", null, note)));
  });
  const name = move.to ? `${move.pin} to ${move.to.split("@")[1]}` : `${move.pin}, under the same version`;
  return h(
    "section.stack",
    { "data-key": name, "aria-label": name },
    h("h3.move", null, name),
    move.changes && changeList(move.changes),
    h("ul.bare", null, places),
  );
}

function drift(libraries) {
  const rows = libraries.map((each) => row(each.name + each.from, each.name, each.from, each.to ?? "none"));
  return rows.length > 0 && part("Libraries", "libraries", table("Libraries", ["Library", "Locked", "Installed"], rows));
}

function arms(canary, columns, since) {
  const { flow, step, share, halt, halted, failed_runs } = canary;
  const rows = ["stable", "canary"].map((arm) => {
    const { uses, shown } = canary[arm];
    const runs = h("a", { href: flow.includes("@") ? runsOf(uses, { since }) : runsOf(uses, { flow, since }) }, uses);
    return row(arm, [`${titleOf(arm)} `, runs], ...Object.keys(columns).map((key) => shown[key]));
  });
  const standing = halted ? badge("failed", "Halted") : `It takes ${number(share * 100)}% of the runs.`;
  return part(
    "Canary",
    `${flow} ${step}`,
    h("p", null, `Step ${step} in ${flow}. `, standing, ` It has failed in ${failed_runs.length}, and halts at ${halt}. `, runLinks(failed_runs)),
    h("div.figures", null, table(`Arms of ${step} in ${flow}`, ["Arm", ...Object.values(columns).map(titleOf)], rows)),
  );
}

function underWay({ pack, progress }) {
  const [done, total] = progress ?? [];
  const bar = h("progress", { "aria-label": "Progress", value: done, max: total || null });
  const text = progress ? `${number(done)} of ${number(total)} runs of this flow` : "Loading the new code…";
  const stop = may("replay") && form("stop", () => send("stop-replay", { pack }), h("button", null, "Stop"));
  return [h("div.line", null, bar, h("span", { role: "status" }, text)), stop];
}

function outcome(replay, isOutdated) {
  const { result, error, by, since, started_at } = replay;
  return [
    h("p.muted", null, `Replayed the ${period(since)}, `, when(started_at), by && `, for ${by}`, "."),
    error && notice("failed", "The replay gave no result", h("p.text", null, error)),
    isOutdated && notice("degraded", "The project has changed since, so this replay is no evidence"),
    result?.faults.filter((each) => each.severity === "error").map(fault),
    result?.replays.map(replayReport),
  ];
}

/** The page. Behind a proxy each reply may come from another replica, so it remembers the replays that it has heard of. */
class Page {
  replays = new Map();

  hear(replay) {
    const known = this.replays.get(replay.pack);
    const isEarlier = known && (replay.started_at < known.started_at || (replay.started_at === known.started_at && replay.is_running && known.result));
    if (!isEarlier) this.replays.set(replay.pack, { ...replay, heardAt: Date.now() });
  }

  update(reply, since) {
    Object.assign(this, { reply, since, plan: reply.plan ?? (reply.problem ? null : this.plan) });
    for (const replay of reply.replays) this.hear(replay);
    for (const replay of this.replays.values()) {
      if (replay.is_running && Date.now() - replay.heardAt > LOST_SECONDS * 1000) {
        Object.assign(replay, { is_running: false, error: "The server that ran it no longer answers." });
      }
    }
  }

  get isReplaying() {
    return [...this.replays.values()].some((replay) => replay.is_running);
  }

  offer(pack) {
    if (!may("replay")) return h("p.muted", null, "An admin can start a replay.");
    if (this.isReplaying) return h("p.muted", null, "Another replay is under way.");
    const { since } = this;
    const start = async () => this.hear(await send("replay", { pack, since }));
    const hint = h("p.hint", null, "It runs the new code on recorded runs. Steps that write do not run.");
    return form(`replay ${since}`, start, h("button.primary", null, `Replay the ${period(since)}`), hint);
  }

  pack(name) {
    const { plan, since, reply } = this;
    const moves = plan?.moves.filter((move) => packOf(move.pin) === name) ?? [];
    const replay = this.replays.get(name);
    const isCurrent = replay?.result && replay.result.fingerprint === plan?.fingerprint;
    const isOutdated = replay?.result && !isCurrent && !reply.is_planning;
    const canMove = !plan?.is_refused && moves.some((move) => move.places.some((place) => place.can_move));
    const command = h("p.muted", null, "To move what passes the replay: ", h("code", null, `skillpin upgrade ${name} --replay ${since}`));
    const replaying = replay?.is_running ? underWay(replay) : [replay && outcome(replay, isOutdated), canMove && [this.offer(name), command]];
    return h(
      "article.card.upgrade",
      { "data-key": name },
      h("h2", null, name),
      moves.map((move) => moved(move, plan, isCurrent ? replay.result : null)),
      drift(plan?.libraries.filter((each) => each.pack === name) ?? []),
      reply.canaries.filter((each) => packOf(each.canary.uses) === name).map((each) => arms(each, reply.columns, since)),
      (canMove || replay) && part("Replay", "replay", replaying),
    );
  }

  content() {
    const { plan, reply } = this;
    const pins = [...(plan?.moves.map((move) => move.pin) ?? []), ...reply.canaries.map((each) => each.canary.uses)];
    const running = [...this.replays.values()].filter((each) => each.is_running);
    const packs = new Set([...pins.map(packOf), ...[...(plan?.libraries ?? []), ...running].map((each) => each.pack)]);
    const time = chooser("Time", this.since, AGES, (since) => link("upgrades", { since }));
    return [
      heading("Upgrades", reply.is_planning ? "Looking for what can move…" : "What can move, and what that would change. This page changes no file.", time),
      reply.problem && notice("failed", "It is not known what can move", h("p.text", null, reply.problem)),
      h("div.stack.faults", { "data-key": "faults" }, plan?.faults.map(fault)),
      [...packs].sort().map((name) => this.pack(name)),
      plan && !packs.size && !plan.is_refused && empty("Nothing newer is at hand", "To move to a later release, install it first."),
      plan && !plan.has_lock && h("p.muted", null, "There is no lock, so a change of libraries cannot be seen. Run ", h("code", null, "skillpin lock"), "."),
    ];
  }
}

export function open() {
  const page = new Page();
  return async ({ since = "7d" }) => {
    page.update(await get("upgrades", { since }), since);
    return { content: page.content(), seconds: page.isReplaying || page.reply.is_planning ? 0.5 : 3 };
  };
}
