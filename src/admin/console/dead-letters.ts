import { ask, type Page, type View, withQuery } from "./api.ts";
import { identity } from "./devices.ts";
import { blank, chips, html, onButton, show } from "./dom.ts";
import type { LetterView } from "./replies.ts";
import { ago, amount, counted, deadLetterCount } from "./wording.ts";

const PAGE_LETTERS = "50";
const LONGEST_BODY = 600;

function row({ id, time, reason, sink, event, source, message }: LetterView, now: string): HTMLElement {
  const address = html("div", "identity", html("b", "", message?.topic ?? message?.path ?? message?.file));
  const body = message?.body ?? `base64: ${message?.bodyBase64}`;
  const content = event
    ? chips(Object.entries(event.attrs).map(([name, { value }]) => [name, value]))
    : html("pre", "", body.length > LONGEST_BODY ? `${body.slice(0, LONGEST_BODY)}…` : body);
  const origin = `${event ? `rejected by sink ${sink}` : `unreadable to source ${source}`}, ${ago(time, now)}`;
  const buttons = [
    html("button", { name: "replay", value: id }, "Replay"),
    html("button", { name: "purge", value: id }, "Discard"),
  ];
  return html(
    "li",
    "",
    event ? identity(event) : address,
    html("div", "letter", html("p", "reason", reason), content, html("span", { class: "dim", title: time }, origin)),
    html("div", "buttons", buttons),
  );
}

async function change(action: string, query: Record<string, string>): Promise<string | undefined> {
  const path = withQuery(`v1/dead-letters/${action}`, query);
  if (action === "purge") {
    if (!confirm(`Discard ${query.id ? "this dead letter" : "all these dead letters"} for good?`)) return undefined;
    return `Discarded ${counted((await ask<{ purged: number }>("POST", path)).purged, "dead letter")}.`;
  }
  const result = await ask<{ replayed: number; failed: number; failures: { reason: string }[] }>("POST", path);
  const done = `Replayed ${counted(result.replayed, "dead letter")}.`;
  if (result.failed > 0) throw new Error(`${done} Kept ${amount(result.failed)}: ${result.failures[0]?.reason}`);
  return done;
}

export function deadLettersView(page: Page): View {
  const search = html("input", { type: "search", placeholder: "Filter by reason", "aria-label": "Filter by reason" });
  const summary = html("span", "dim summary");
  const forAll = [
    html("button", { name: "replay", class: "primary" }, "Replay all"),
    html("button", { name: "purge" }, "Discard all"),
  ];
  const [list, pager] = [html("div", "card flush"), html("div", "buttons")];
  const element = html("div", "stack", html("div", "toolbar", search, summary, forAll), list, pager);
  let after = "";

  function turnTo(cursor: string): void {
    after = cursor;
    page.refresh();
  }

  search.addEventListener("input", () => turnTo(""));
  onButton(element, (action, value) => {
    if (action === "page") turnTo(value);
    else page.act(() => change(action, { id: value, reason: search.value }));
  });
  return {
    element,
    async update(status) {
      const path = withQuery("v1/dead-letters", { after, limit: PAGE_LETTERS, reason: search.value });
      const { letters, nextAfter } = await ask<{ letters: LetterView[]; nextAfter: number | null }>("GET", path);
      if (letters.length === 0 && after) return turnTo("");
      for (const button of forAll) button.disabled = letters.length === 0;
      show(summary, `${counted(deadLetterCount(status), "dead letter")} in all, oldest first`);
      const nothing = search.value
        ? blank("No dead letter matches", "The filter looks at the reason.")
        : blank("No dead letters", "An event that a store rejects, or a message that can't be read, would wait here.");
      show(
        list,
        letters.length > 0
          ? html(
              "ul",
              "rows",
              letters.map((letter) => row(letter, status.time)),
            )
          : nothing,
      );
      show(
        pager,
        after && html("button", { name: "page" }, "First page"),
        nextAfter !== null && html("button", { name: "page", value: nextAfter }, "Next page"),
      );
    },
  };
}
