// Shows one view, and keeps it fresh while the tab is visible.
import { currentViewName } from "./address.ts";
import { get, messageOf, NoAnswer, type Page, SignedOut, type View } from "./api.ts";
import { deadLettersView } from "./dead-letters.ts";
import { deviceView } from "./device.ts";
import { devicesView } from "./devices.ts";
import { type Child, html, show } from "./dom.ts";
import { eventsView, queueView } from "./events.ts";
import { overview } from "./overview.ts";
import { playground } from "./playground.ts";
import type { StatusView } from "./replies.ts";
import { sitesView, siteView } from "./sites.ts";
import { troublesOf } from "./troubles.ts";
import { amount, counted, deadLetterCount, span } from "./wording.ts";

const REFRESH_MS = 2000;
const NOTICE_MS = 8000;

const part = (selector: string) => document.querySelector(selector) as HTMLElement;

let refreshTimer = 0;
let noticeTimer = 0;
let isRefreshing = false;
let isWantedAgain = false;
let isSignedOut = false;

function tell(notice: Child): void {
  show(part("#notice"), notice);
  clearTimeout(noticeTimer);
  noticeTimer = window.setTimeout(() => show(part("#notice")), NOTICE_MS);
}

const page: Page = {
  refresh: () => void refresh(),
  async act(work) {
    const { element } = currentView();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    tell(await work().catch((error: unknown) => html("p", "banner bad", messageOf(error))));
    await refresh();
    element.ariaBusy = null;
  },
};

const home = overview(page);
const views = new Map<string, View>([
  ["sites", sitesView(page)],
  ["site", siteView(page)],
  ["devices", devicesView(page)],
  ["device", deviceView(page)],
  ["events", eventsView(page)],
  ["queue", queueView(page)],
  ["playground", playground()],
  ["dead-letters", deadLettersView(page)],
]);
const currentView = () => views.get(currentViewName()) ?? home;

function showHealth(tone: string, text: string): void {
  part("#health").className = `pill ${tone}`;
  show(part("#health"), text);
}

function healthOf(status: StatusView): [tone: string, text: string] {
  const troubles = troublesOf(status);
  const problems = troubles.filter(({ isSerious }) => isSerious).length;
  if (problems > 0) return ["bad", counted(problems, "problem")];
  if (status.alarms.length > 0) return ["bad", counted(status.alarms.length, "alarm")];
  if (Object.values(status.sinks).some(({ state }) => state === "paused")) return ["warn", "paused"];
  return troubles.length > 0 ? ["warn", counted(troubles.length, "warning")] : ["good", "healthy"];
}

function showFrame(status: StatusView): void {
  const [tone, text] = healthOf(status);
  const letters = deadLetterCount(status);
  showHealth(tone, text);
  document.title = `${tone === "bad" ? `(${text}) ` : ""}${status.gatewayId} · cygnet`;
  part('nav a[href="#sites"]').hidden = !status.sites;
  show(part("#gateway"), status.gatewayId);
  show(part("#letter-count"), letters > 0 && amount(letters));
  show(part("footer"), `cygnet ${status.version}, running for ${span(status.uptimeSeconds)}`);
}

function showFailure(error: unknown): void {
  // Asking again would bring up the browser's sign-in box every two seconds.
  isSignedOut = error instanceof SignedOut;
  let text = messageOf(error);
  if (isSignedOut) {
    showHealth("bad", "signed out");
    text += " Reload the page to sign in again.";
  } else if (error instanceof NoAnswer) {
    showHealth("bad", "no answer");
    text = `The gateway does not answer, so these figures are old: ${text}`;
  }
  show(part("#failure"), html("p", "banner bad", text));
  part("main").classList.add("stale");
}

async function refresh(): Promise<void> {
  isWantedAgain = isRefreshing;
  if (isRefreshing || isSignedOut || document.hidden) return;
  isRefreshing = true;
  clearTimeout(refreshTimer);
  try {
    const status = await get<StatusView>("v1/status");
    showFrame(status);
    await currentView().update(status);
    show(part("#failure"));
    part("main").classList.remove("stale");
  } catch (error) {
    showFailure(error);
  }
  isRefreshing = false;
  refreshTimer = window.setTimeout(refresh, isWantedAgain ? 0 : REFRESH_MS);
}

function navigate(): void {
  const view = currentView();
  const tab = view === home ? "overview" : (view.tab ?? currentViewName());
  for (const link of document.querySelectorAll<HTMLAnchorElement>("nav a")) {
    link.ariaCurrent = link.hash === `#${tab}` ? "page" : null;
  }
  part("main").replaceChildren(view.element);
  view.enter?.();
  scrollTo(0, 0);
  void refresh();
}

addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", refresh);
navigate();
