import { bind, currentSettings } from "./address.ts";
import { get, type Page, type View } from "./api.ts";
import { html, show } from "./dom.ts";
import { blank, chips, choice, identity, link, pager, pill, rows, searchBox, toDevice, when } from "./parts.ts";
import type { DevicesView, DeviceView } from "./replies.ts";
import { amount, counted } from "./wording.ts";

const PAGE_DEVICES = 100;

function row(device: DeviceView, now: string): HTMLElement {
  const state = device.silent ? pill("warn", "silent") : html("span", "dim", counted(device.events, "event"));
  const side = html("div", "side", when(device.lastSeen, now), state);
  return html("li", "", identity(device, toDevice(device)), chips(Object.entries(device.values)), side);
}

export function devicesView(page: Page): View {
  const search = searchBox("Search by id, type or site");
  const order = choice("Order", { id: "By id", newest: "Last seen first", stalest: "Longest silent first" });
  const silent = choice("Which", { "": "All", true: "Only silent ones" });
  const [summary, list, pages] = [html("span", "dim summary"), html("div", "card flush"), html("div", "buttons")];
  return {
    element: html("div", "stack", html("div", "toolbar", search, order, silent, summary), list, pages),
    enter: bind({ search, order, silent }, page.refresh),
    async update({ time }) {
      const settings = currentSettings();
      const { from = "0", ...filter } = settings;
      const found = await get<DevicesView>("v1/devices", { ...filter, offset: from, limit: String(PAGE_DEVICES) });
      const end = Number(from) + found.devices.length;
      const part = found.devices.length < found.total ? `${amount(Number(from) + 1)} to ${amount(end)} of ` : "";
      const lack = found.partial ? " (more were seen than it keeps)" : "";
      show(summary, `${part}${counted(found.total, "device")}${lack}, ${amount(found.silent)} silent`);
      const nothing =
        settings.search || settings.silent
          ? blank("No device matches", "The search looks at ids, types and sites.")
          : blank("No device has sent anything yet", [
              "The ",
              link("overview", {}, "overview"),
              " has a line to paste.",
            ]);
      show(
        list,
        rows(
          found.devices.map((device) => row(device, time)),
          nothing,
        ),
      );
      show(pages, pager("devices", settings, end < found.total ? end : null));
    },
  };
}
