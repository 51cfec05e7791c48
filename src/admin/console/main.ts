// Shows one view, and keeps it fresh while the tab is visible.
import { ask, messageOf, type Page, type View } from "./api.ts";
import { deadLettersView } from "./dead-letters.ts";
import { devicesView } from "./devices.ts";
import { html, show } from "./dom.ts";
import { overview } from "./overview.ts";
import { playground } from "./playground.ts";
import type { StatusView } from "./replies.ts";
import { amount, counted, deadLetterCount, span, troublesOf } from "./wording.ts";

const REFRESH_MS = 2000;
const NOTICE_MS = 8000;

const part = (selector: string) => document.querySelector(selector) as HTMLElement;

let refreshTimer = 0;
let noticeTimer = 0;
let isRefreshing = false;
let isWantedAgain = false;

function tell(tone: string, text: string | undefined): void {
  show(part("#notice"), text && html("p", `banner ${tone}`, text));
  clearTimeout(noticeTimer);
  noticeTimer = window.setTimeout(() => show(part("#notice")), NOTICE_MS);
}

const page: Page = {
  refresh: () => void refresh(),
  act(work) {
    work()
      .then(
        (text) => tell("info", text),
        (error) => tell("bad", messageOf(error)),
      )
      .then(refresh);
  },
};

const home = overview(page);
const views = new Map<string, View>([
  ["#overview", home],
  ["#devices", devicesView(page)],
  ["#playground", playground()],
  ["#dead-letters", deadLettersView(page)],
]);
const currentView = () => views.get(location.hash) ?? home;

function showHealth(tone: string, text: string): void {
  part("#health").className = `pill ${tone}`;
  show(part("#health"), text);
}

function showFrame(status: StatusView): void {
  const problems = troublesOf(status).filter(({ isSerious }) => isSerious).length;
  const letters = deadLetterCount(status);
  if (problems > 0) showHealth("bad", counted(problems, "problem"));
  else if (Object.values(status.sinks).some(({ state }) => state === "paused")) showHealth("warn", "paused");
  else showHealth("good", "healthy");
  document.title = `${problems > 0 ? `(${problems}) ` : ""}${status.gatewayId} · cygnet`;
  show(part("#gateway"), status.gatewayId);
  show(part("#letter-count"), letters > 0 && amount(letters));
  show(part("footer"), `cygnet ${status.version}, running for ${span(status.uptimeSeconds)}`);
}

async function refresh(): Promise<void> {
  isWantedAgain = isRefreshing;
  if (isRefreshing || document.hidden) return;
  isRefreshing = true;
  clearTimeout(refreshTimer);
  try {
    const status = await ask<StatusView>("GET", "v1/status");
    showFrame(status);
    await currentView().update(status);
    if (part("main").classList.contains("stale")) tell("info", undefined);
    part("main").classList.remove("stale");
  } catch (error) {
    showHealth("bad", "no answer");
    tell("bad", `The gateway does not answer, so these figures are old: ${messageOf(error)}`);
    part("main").classList.add("stale");
  }
  isRefreshing = false;
  refreshTimer = window.setTimeout(refresh, isWantedAgain ? 0 : REFRESH_MS);
}

function navigate(): void {
  const view = currentView();
  for (const link of document.querySelectorAll<HTMLAnchorElement>("nav a")) {
    link.ariaCurrent = views.get(link.hash) === view ? "page" : null;
  }
  part("main").replaceChildren(view.element);
  void refresh();
}

addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", refresh);
navigate();
