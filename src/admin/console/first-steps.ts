// What to paste into a terminal on the first visit, so that there is something to see.
import { get } from "./api.ts";
import { type Child, html } from "./dom.ts";
import { field, heading } from "./parts.ts";
import type { SampleView, StatusView } from "./replies.ts";

let known: { reloadedAt: string | undefined; startedMs: number; samples: SampleView[] } | undefined;

/** Changes with each reload and each start. */
const configurationOf = ({ reload, time, uptimeSeconds }: StatusView) => ({
  reloadedAt: reload?.time,
  startedMs: Date.parse(time) - 1000 * uptimeSeconds,
});

/** Gives the same list for as long as the configuration is the same. */
export async function samplesFor(status: StatusView): Promise<SampleView[]> {
  const present = configurationOf(status);
  if (!known || known.reloadedAt !== present.reloadedAt || Math.abs(known.startedMs - present.startedMs) > 1500) {
    known = { ...present, ...(await get<{ samples: SampleView[] }>("v1/samples")) };
  }
  return known.samples;
}

export async function firstSteps(status: StatusView): Promise<Child> {
  if (status.accepted > 0) return false;
  const lines = (await samplesFor(status)).map(
    ({ source, command }) => command && field(`To source ${source}`, html("pre", "command", command)),
  );
  if (!lines.some(Boolean)) return html("p", "banner", "No reading has come yet. Each source's state is below.");
  return html("section", "card", heading("No reading has come yet", "send one from the gateway's machine"), lines);
}
