// A hub's sites, worst first, and one site with a way to send its devices a command.
import { bind, currentSettings } from "./address.ts";
import { get, type Page, type View } from "./api.ts";
import { commandForm } from "./command.ts";
import { type Child, html, show } from "./dom.ts";
import { blank, figures, link, pager, pill, rows, searchBox } from "./parts.ts";
import type { SiteView } from "./replies.ts";
import { amount, counted, secondsBetween, size, span } from "./wording.ts";

const PAGE_SITES = 100;

const allSites = async () => (await get<{ sites: SiteView[] }>("v1/sites")).sites;

function state({ connected, since }: SiteView, now: string): HTMLElement {
  if (connected) return pill("good", "connected");
  return pill("bad", since ? `offline for ${span(secondsBetween(since, now))}` : "never connected");
}

function rulesOf({ rulesHash, wantedRulesHash }: SiteView): Child {
  const own = rulesHash?.slice(0, 8) ?? "its own";
  return wantedRulesHash === null || wantedRulesHash === rulesHash
    ? own
    : [own, " ", pill("warn", `not yet ${wantedRulesHash.slice(0, 8)}`)];
}

function details(site: SiteView): HTMLElement {
  const { queued, oldestSeconds, secondsUntilFull, monthBytes, version, troubles, alarms, connected } = site;
  const known = figures([
    ["backlog", queued !== null && amount(queued)],
    ["oldest", Boolean(queued && oldestSeconds) && span(oldestSeconds ?? 0)],
    ["full in", secondsUntilFull !== null && span(secondsUntilFull)],
    ["this month", monthBytes !== null && size(monthBytes)],
    ["version", version ?? false],
    ["rules", version !== null && rulesOf(site)],
  ]);
  const lines = [...alarms.map((alarm) => `alarm ${alarm}`), ...troubles].map((text) => html("p", "reason", text));
  return html(
    "div",
    "letter",
    known,
    lines,
    !connected && version !== null && html("span", "dim", "As it last reported."),
  );
}

export function sitesView(page: Page): View {
  const search = searchBox("Search by name");
  const [summary, list, pages] = [html("span", "dim summary"), html("div", "card flush"), html("div", "buttons")];
  return {
    element: html("div", "stack", html("div", "toolbar", search, summary), list, pages),
    enter: bind({ search }, page.refresh),
    async update({ time }) {
      const settings = currentSettings();
      const sites = (await allSites()).filter(({ name }) =>
        name.toLowerCase().includes(settings.search?.toLowerCase() ?? ""),
      );
      const [start, end] = [Number(settings.from ?? 0), Number(settings.from ?? 0) + PAGE_SITES];
      const row = (site: SiteView) =>
        html(
          "li",
          { "aria-label": `site ${site.name}` },
          html("b", "", link("site", { name: site.name }, site.name)),
          details(site),
          state(site, time),
        );
      show(
        summary,
        `${amount(sites.filter(({ connected }) => connected).length)} of ${counted(sites.length, "site")} connected, worst first`,
      );
      show(list, rows(sites.slice(start, end).map(row), blank("No site", 'Sites link to an "edges" source.')));
      show(pages, pager("sites", settings, end < sites.length ? end : null));
    },
  };
}

export function siteView(page: Page): View {
  const summary = html("section", "card");
  const commands = commandForm(page, () => currentSettings().name);
  return {
    element: html("div", "pair", summary, commands.element),
    tab: "sites",
    async update({ time }) {
      const { name = "" } = currentSettings();
      const site = (await allSites()).find((each) => each.name === name);
      if (!site) throw new Error(`There is no site "${name}".`);
      show(
        summary,
        html("div", "title", html("h3", "", name), state(site, time)),
        details(site),
        link("devices", { search: name }, "Its devices"),
      );
      await commands.update();
    },
  };
}
