import { ask, messageOf, type View } from "./api.ts";
import { identity } from "./devices.ts";
import { blank, type Child, chips, choice, html, pill, show } from "./dom.ts";
import type { ExplanationView } from "./replies.ts";

interface Reply {
  source?: string;
  refused?: string;
  total: number;
  events: ExplanationView[];
}

const SAMPLES: Record<string, string> = { topic: "site/Room/room1", path: "/ingest/Room/room1", file: "room1.json" };
const KINDS: Record<string, string> = { http: "path", spool: "file" };
const TYPING_MS = 250;

const field = (label: string, ...content: Child[]) => html("div", "field", html("span", "dim", label), content);

function eventCard({
  event,
  timeSource,
  rules,
  destinations,
  deadLetters = {},
  processing,
}: ExplanationView): HTMLElement {
  const sinks = [
    ...Object.entries(destinations).map(([sink, names]) =>
      html("div", "route", pill("good", sink), chips(Object.entries(names))),
    ),
    ...Object.entries(deadLetters).map(([sink, why]) =>
      html("div", "route", pill("bad", sink), `a dead letter: ${why}`),
    ),
  ];
  return html(
    "article",
    "card",
    html("div", "title", identity(event), html("span", "dim", `${event.time}, from ${timeSource}`)),
    field("Attributes", chips(Object.entries(event.attrs).map(([name, { value }]) => [name, value]))),
    field("Rules", rules.join(" → ") || "none applies"),
    processing && field("When running, also", processing.join(", ")),
    field("Goes to", sinks.length > 0 ? sinks : "no sink: it is acknowledged, and counted as filtered"),
    html("details", "", html("summary", "dim", "As JSON"), html("pre", "", JSON.stringify(event, null, 2))),
  );
}

function outcome({ refused, total, events }: Reply): Child {
  if (refused !== undefined) return html("p", "banner bad", `Refused: ${refused}`);
  if (total === 0) return html("div", "card", blank("Accepted", "The message has nothing to store."));
  return [events.map(eventCard), total > events.length && html("p", "dim", `and ${total - events.length} more events`)];
}

function headersIn(text: string): Record<string, string> {
  const lines = text.split("\n").filter((line) => line.trim() !== "");
  return Object.fromEntries(
    lines.map((line) => {
      const [, name, value = ""] = /^\s*([\w-]+)\s*:(.*)$/.exec(line) ?? [];
      if (name === undefined) throw new Error('Write a header as "Fiware-Service: city", one a line.');
      return [name, value.trim()];
    }),
  );
}

export function playground(): View {
  const source = choice("Source", {});
  const address = html("input", { "aria-label": "Address", spellcheck: "false", autocapitalize: "off" });
  const headers = html("textarea", { "aria-label": "Headers", rows: 2, placeholder: "Fiware-Service: city" });
  const body = html(
    "textarea",
    { "aria-label": "Message", rows: 10, spellcheck: "false" },
    '{ "temperature": 21.5, "humidity": 48 }',
  );
  const addressLabel = html("span", "dim");
  const headerField = field("Headers", headers);
  const result = html("div", { class: "stack", "aria-label": "Result", role: "region" });
  const form = html(
    "div",
    "card",
    html("h3", "", "Try a message ", html("span", "dim", "nothing is stored or sent")),
    field("Source", source),
    html("div", "field", addressLabel, address),
    headerField,
    field("Message", body),
  );
  let kinds = new Map<string, string>();
  let [timer, latest] = [0, 0];

  async function explain(): Promise<void> {
    const turn = ++latest;
    const kind = kinds.get(source.value) ?? "topic";
    if (Object.values(SAMPLES).includes(address.value) || turn === 1) address.value = SAMPLES[kind] ?? "";
    show(addressLabel, { topic: "Topic", path: "Path" }[kind] ?? "File name");
    headerField.hidden = kind !== "path";
    let content: Child;
    try {
      const message = { source: source.value, [kind]: address.value, body: body.value };
      content = outcome(
        await ask<Reply>("POST", "v1/explain", {
          ...message,
          headers: headersIn(kind === "path" ? headers.value : ""),
        }),
      );
    } catch (error) {
      content = html("p", "banner warn", messageOf(error));
    }
    if (turn === latest) show(result, content);
  }

  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = window.setTimeout(explain, TYPING_MS);
  });
  return {
    element: html("div", "pair", form, result),
    async update({ sources }) {
      const entries = Object.entries(sources);
      kinds = new Map(entries.map(([name, { type = "" }]) => [name, KINDS[type] ?? "topic"]));
      show(
        source,
        entries.map(([value, { type }]) => html("option", { value }, `${value} (${type})`)),
      );
      if (latest === 0) await explain();
    },
  };
}
