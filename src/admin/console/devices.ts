import { ask, type Page, type View, withQuery } from "./api.ts";
import { blank, chips, choice, html, show } from "./dom.ts";
import type { DevicesView, IdentityView } from "./replies.ts";
import { ago, amount, counted } from "./wording.ts";

export function identity({ entityId, entityType, service, servicePath }: IdentityView): HTMLElement {
  const scope = [entityType, service !== "default" && service, servicePath !== "/" && servicePath].filter(Boolean);
  return html("div", "identity", html("b", "", entityId), html("span", "dim", scope.join(" · ")));
}

function row(device: DevicesView["devices"][number], now: string): HTMLElement {
  const seen = html("time", { datetime: device.lastSeen, title: device.lastSeen }, ago(device.lastSeen, now));
  const side = html("div", "side", seen, html("span", "dim", counted(device.events, "event")));
  return html("li", "", identity(device), chips(Object.entries(device.values)), side);
}

export function devicesView(page: Page): View {
  const search = html("input", { type: "search", placeholder: "Search by id or type", "aria-label": "Search" });
  const order = choice("Order", { id: "By id", newest: "Last seen first", stalest: "Longest silent first" });
  const summary = html("span", "dim summary");
  const list = html("div", "card flush");
  for (const control of [search, order]) control.addEventListener("input", page.refresh);
  return {
    element: html("div", "stack", html("div", "toolbar", search, order, summary), list),
    async update({ time }) {
      const path = withQuery("v1/devices", { search: search.value, order: order.value });
      const { devices, total, partial } = await ask<DevicesView>("GET", path);
      const shown = devices.length < total ? `${amount(devices.length)} of ` : "";
      show(
        summary,
        `${shown}${counted(total, "device")} ${partial ? "(more were seen than it keeps)" : "since the start"}`,
      );
      const nothing = search.value
        ? blank("No device matches", "The search looks at ids and types.")
        : blank("No device has sent anything yet", ["For a demo fleet, run ", html("code", "", "cygnet simulate")]);
      show(
        list,
        total > 0
          ? html(
              "ul",
              "rows",
              devices.map((device) => row(device, time)),
            )
          : nothing,
      );
    },
  };
}
