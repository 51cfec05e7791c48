import { bind } from "./address.ts";
import { messageOf, post, type View } from "./api.ts";
import { type Child, html, show } from "./dom.ts";
import { samplesFor } from "./first-steps.ts";
import { attributeChips, blank, chips, choice, field, heading, identity, pill } from "./parts.ts";
import type { ExplanationView, SampleView } from "./replies.ts";

interface Reply {
  source?: string;
  refused?: string;
  total: number;
  events: ExplanationView[];
}

const TYPING_MS = 250;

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
    identity(event),
    field("Time", `${event.time}, from ${timeSource}`),
    field("Attributes", attributeChips(event)),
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
  const body = html("textarea", { "aria-label": "Message", rows: 10, spellcheck: "false" });
  const addressLabel = html("span", "dim");
  const headerField = field("Headers", headers);
  const result = html("div", { class: "stack", "aria-label": "Result", role: "region" });
  const form = html(
    "div",
    "card",
    heading("Try a message", "nothing is stored or sent"),
    field("Source", source),
    html("div", "field", addressLabel, address),
    headerField,
    field("Message", body),
  );
  let samples: SampleView[] = [];
  /** What the form was last filled with. The operator's own text is never replaced. */
  let filled = { address: "", body: "" };
  let [timer, latest] = [0, 0];

  async function explain(): Promise<void> {
    const turn = ++latest;
    const sample = samples.find((each) => each.source === source.value);
    if (!sample)
      return show(
        result,
        html("div", "card", blank("No source reads messages", 'To try a polled one, see "cygnet poll".')),
      );
    const { kind } = sample;
    if (address.value === filled.address) address.value = sample.address;
    if (body.value === filled.body) body.value = sample.body;
    filled = sample;
    show(addressLabel, { topic: "Topic", path: "Path", file: "File name" }[kind]);
    headerField.hidden = kind !== "path";
    let content: Child;
    try {
      const message = { source: source.value, [kind]: address.value, body: body.value };
      content = outcome(
        await post<Reply>("v1/explain", {}, { ...message, headers: headersIn(kind === "path" ? headers.value : "") }),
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
  const fillSource = bind({ source }, () => {});
  return {
    element: html("div", "pair", form, result),
    async update(status) {
      // Until the samples are fetched anew, neither the configuration nor the result can have changed.
      const known = samples;
      samples = await samplesFor(status);
      if (samples === known) return;
      show(
        source,
        samples.map(({ source: value }) => html("option", { value }, `${value} (${status.sources[value]?.type})`)),
      );
      fillSource();
      await explain();
    },
  };
}
