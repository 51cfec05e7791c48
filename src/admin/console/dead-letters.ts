import { bind, changeSettings, currentSettings, type Settings } from "./address.ts";
import { get, type Page, post, type View } from "./api.ts";
import { type Child, html, onButton, show } from "./dom.ts";
import { attributeChips, blank, identity, pager, rows, searchBox } from "./parts.ts";
import type { LetterView, OutcomeView, ReplayView } from "./replies.ts";
import { ago, amount, counted, deadLetterCount } from "./wording.ts";

const PAGE_LETTERS = "50";
const LONGEST_BODY = 600;
const STORES_WAIT = "6s";

function row({ id, time, reason, sink, event, source, message }: LetterView, now: string): HTMLElement {
  const address = html("div", "identity", html("b", "", message?.topic ?? message?.path ?? message?.file));
  const body = message?.body ?? `base64: ${message?.bodyBase64}`;
  const content = event
    ? attributeChips(event)
    : html("pre", "", body.length > LONGEST_BODY ? `${body.slice(0, LONGEST_BODY)}…` : body);
  const origin = `${event ? `rejected by sink ${sink}` : `unreadable to source ${source}`}, ${ago(time, now)}`;
  const buttons = [
    html("button", { name: "replay", value: id }, "Replay"),
    html("button", { name: "purge", value: id }, "Discard"),
  ];
  return html(
    "li",
    "",
    event ? identity(event, ["events", { search: event.eventId }]) : address,
    html("div", "letter", html("p", "reason", reason), content, html("span", { class: "dim", title: time }, origin)),
    html("div", "buttons", buttons),
  );
}

/** Takes exactly the letters that the question counted, and none that came after it. */
async function discard(filter: Settings): Promise<Child> {
  const { count, through } = await get<{ count: number; through: number }>("v1/dead-letters/count", filter);
  if (count === 0 || !confirm(`Discard ${counted(count, "dead letter")} for good?`)) return undefined;
  const { purged } = await post<{ purged: number }>("v1/dead-letters/purge", { ...filter, through: String(through) });
  return html("p", "banner", `Discarded ${counted(purged, "dead letter")}.`);
}

export function deadLettersView(page: Page): View {
  const search = searchBox("Reason, device, sink or topic");
  const [summary, result, list, pages] = [
    html("span", "dim summary"),
    html("div", "stack"),
    html("div", "card flush"),
    html("div", "buttons"),
  ];
  const forAll = [
    html("button", { name: "replay", class: "primary" }, "Replay all"),
    html("button", { name: "purge" }, "Discard all"),
  ];
  const element = html("div", "stack", html("div", "toolbar", search, summary, forAll), result, list, pages);
  /** Finds the letters that the last replay's events have become again. */
  let rejectedAgain: Settings = {};

  async function replay(filter: Settings, rules?: string): Promise<void> {
    show(result, html("p", "banner", "Replaying, and waiting for the stores to answer…"));
    const reply = await post<ReplayView & { outcome?: OutcomeView }>("v1/dead-letters/replay", {
      ...filter,
      rules,
      wait: STORES_WAIT,
    }).finally(() => show(result));
    const { replayed, failed, failures, outcome } = reply;
    const sentences = [
      `Replayed ${counted(replayed, "dead letter")}.`,
      failed > 0 && `Kept ${amount(failed)}: ${failures[0]?.reason}.`,
      outcome?.delivered && `${amount(outcome.delivered)} delivered.`,
      outcome?.waiting && `${amount(outcome.waiting)} not yet answered by the store.`,
      outcome?.rejected && `${amount(outcome.rejected)} rejected again: ${outcome.reason}`,
    ];
    rejectedAgain = filter.id ? { id: String(outcome?.firstLetterId) } : filter;
    const offer =
      Boolean(outcome?.rejected) && !rules && html("button", { name: "rules" }, "Replay through today's rules");
    const tone = failed > 0 || outcome?.rejected ? "bad" : "";
    show(
      result,
      html(
        "div",
        { class: `banner ${tone}`, role: "alert" },
        html("p", "", sentences.filter(Boolean).join(" ")),
        offer,
      ),
    );
  }

  onButton(element, (action, id) =>
    page.act(async () => {
      const filter = id ? { id } : { search: currentSettings().search };
      if (action === "purge") return await discard(filter);
      await (action === "rules" ? replay(rejectedAgain, "true") : replay(filter));
      return undefined;
    }),
  );
  const fill = bind({ search }, page.refresh);
  return {
    element,
    enter() {
      fill();
      show(result);
    },
    async update(status) {
      const settings = currentSettings();
      const query = { after: settings.from, limit: PAGE_LETTERS, search: settings.search };
      const { letters, nextAfter } = await get<{ letters: LetterView[]; nextAfter: number | null }>(
        "v1/dead-letters",
        query,
      );
      if (letters.length === 0 && settings.from) {
        changeSettings({ from: undefined });
        return page.refresh();
      }
      for (const button of forAll) button.disabled = letters.length === 0;
      show(summary, `${counted(deadLetterCount(status), "dead letter")} in all, oldest first`);
      const nothing = settings.search
        ? blank("No dead letter matches", "The search looks at reasons, devices, event ids, sinks, sources and topics.")
        : blank("No dead letters", "An event that a store rejects, or a message that can't be read, would wait here.");
      show(
        list,
        rows(
          letters.map((letter) => row(letter, status.time)),
          nothing,
        ),
      );
      show(pages, pager("dead-letters", settings, nextAfter));
    },
  };
}
