// The small pieces that several views are made of.
import { addressOf, type Settings } from "./address.ts";
import { type Child, html } from "./dom.ts";
import type { EventView, IdentityView } from "./replies.ts";
import { ago } from "./wording.ts";

export function choice(label: string, options: Record<string, string>): HTMLSelectElement {
  const items = Object.entries(options).map(([value, text]) => html("option", { value }, text));
  return html("select", { "aria-label": label }, items);
}

export const searchBox = (placeholder: string) =>
  html("input", { type: "search", placeholder, "aria-label": "Search" });
export const link = (view: string, settings: Settings, ...text: Child[]) =>
  html("a", { href: addressOf(view, settings) }, text);
export const pill = (tone: string, text: string) => html("span", `pill ${tone}`, text);
export const field = (label: string, ...content: Child[]) => html("div", "field", html("span", "dim", label), content);
export const heading = (title: Child, note?: Child) => html("h3", "", title, " ", html("span", "dim", note));
export const when = (time: string, now: string) => html("time", { datetime: time, title: time }, ago(time, now));
export const blank = (title: string, hint: Child) =>
  html("div", "blank", html("strong", "", title), html("p", "", hint));
export const rows = (items: Child[], nothing: Child) => (items.length > 0 ? html("ul", "rows", items) : nothing);
export const valueText = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));

export function chips(values: [name: string, value: unknown][]): HTMLElement {
  const chip = ([name, value]: [string, unknown]) =>
    html("span", "chip", html("bdi", "dim", name), " ", html("bdi", "", valueText(value)));
  return html("div", "chips", values.map(chip));
}

export const attributeChips = ({ attrs }: Pick<EventView, "attrs">) =>
  chips(Object.entries(attrs).map(([name, attribute]) => [name, (attribute as { value: unknown }).value]));

export function figures(items: [label: string, value: Child][]): HTMLElement {
  const shown = items.map(([label, value]) => value && html("div", "", html("dt", "", label), html("dd", "", value)));
  return html("dl", "", shown);
}

/** With `leadsTo`, the id is a link to that view. */
export function identity(entity: IdentityView, leadsTo?: [view: string, settings: Settings]): HTMLElement {
  const { entityId, entityType, service, servicePath, origin } = entity;
  const scope = [entityType, service !== "default" && service, servicePath !== "/" && servicePath, origin];
  const name = html("b", "", leadsTo ? link(...leadsTo, entityId) : entityId);
  return html("div", "identity", name, html("span", "dim", scope.filter(Boolean).join(" · ")));
}

export function toDevice({ entityId, entityType, service, servicePath, origin }: IdentityView): [string, Settings] {
  return ["device", { entityId, entityType, service, servicePath, origin }];
}

/** Links to the first page and the next, which starts at `next`. */
export function pager(view: string, settings: Settings, next: string | number | null): Child {
  const turn = (from: string | undefined, text: string) =>
    html("a", { class: "button", href: addressOf(view, { ...settings, from }) }, text);
  return [settings.from && turn(undefined, "First page"), next !== null && turn(String(next), "Next page")];
}
