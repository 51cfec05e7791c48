// Sends a command to a site's devices, and shows what became of those sent from this tab.
import { get, type Page, post } from "./api.ts";
import { html, onButton, show } from "./dom.ts";
import { choice, field, heading, pill } from "./parts.ts";
import type { CommandView } from "./replies.ts";

const TONES = { queued: "warn", delivered: "good", expired: "bad", refused: "bad" };
const MOST_SHOWN = 10;
const STORAGE_KEY = "commands";

const sentSoFar = (): { id: string; site: string }[] => JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "[]");

export function commandForm(page: Page, siteOf: () => string | undefined) {
  const topic = html("input", {
    "aria-label": "Topic",
    placeholder: "cmd/valve1",
    spellcheck: "false",
    autocapitalize: "off",
  });
  const payload = html("textarea", { "aria-label": "Payload", rows: 3, spellcheck: "false" });
  const expiresIn = choice("Expiry", { "5m": "5 minutes", "30s": "30 seconds", "1h": "1 hour", "1d": "1 day" });
  const sent = html("div", { class: "letter", role: "log" });
  const element = html(
    "section",
    "card",
    heading("Send a command", "it waits here while the site is offline"),
    field("Topic", topic),
    field("Payload", payload),
    field("Never send it after", expiresIn),
    html("div", "buttons", html("button", { name: "send", class: "primary" }, "Send")),
    sent,
  );
  onButton(element, () =>
    page.act(async () => {
      const site = siteOf();
      const { id } = await post<{ id: string }>(
        "v1/commands",
        {},
        { site, topic: topic.value.trim(), payload: payload.value, expiresIn: expiresIn.value },
      );
      sessionStorage.setItem(STORAGE_KEY, JSON.stringify([{ id, site }, ...sentSoFar()].slice(0, MOST_SHOWN)));
      return undefined;
    }),
  );
  return {
    element,
    async update() {
      const own = sentSoFar().filter(({ site }) => site === siteOf());
      // The gateway forgets old ones.
      const replies = await Promise.allSettled(
        own.map(({ id }) => get<CommandView>(`v1/commands/${encodeURIComponent(id)}`)),
      );
      const known = replies.flatMap((reply) => (reply.status === "fulfilled" ? [reply.value] : []));
      show(
        sent,
        known.map(({ state, topic, reason }) =>
          html("div", "route", pill(TONES[state], state), html("code", "", topic), reason),
        ),
      );
    },
  };
}
