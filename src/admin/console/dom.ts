// The page is built from elements and text nodes only, so no device's text is ever read as markup.

export type Child = Node | string | false | undefined | readonly Child[];
type Attributes = Record<string, string | number | undefined>;

const nodesOf = (child: Child): (Node | string)[] =>
  Array.isArray(child) ? child.flatMap(nodesOf) : child ? [child as Node | string] : [];

function filled<T extends Element>(element: T, attributes: Attributes | string, children: Child[]): T {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (value !== undefined && value !== "") element.setAttribute(name, String(value));
  }
  element.append(...nodesOf(children));
  return element;
}

/** A text in place of the attributes is the class. */
export function html<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes | string = "",
  ...children: Child[]
) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag: string, attributes: Attributes, ...children: Child[]) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function patch(shown: ChildNode, wanted: ChildNode): void {
  if (shown.isEqualNode(wanted)) return;
  if (!(shown instanceof Element && wanted instanceof Element && shown.tagName === wanted.tagName)) {
    shown.replaceWith(wanted);
    return;
  }
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) shown.setAttribute(name, value);
  show(shown, [...wanted.childNodes]);
}

/** Changes only what differs, so that focus, selections and animations outlast a refresh. */
export function show(parent: Element, ...children: Child[]): void {
  const shown = [...parent.childNodes];
  const wanted = [...html("div", "", children).childNodes];
  wanted.forEach((node, index) => {
    if (shown[index]) patch(shown[index], node);
    else parent.append(node);
  });
  for (const extra of shown.slice(wanted.length)) extra.remove();
}

/** `show` reuses elements, so a button carries its meaning as a value, and has no handler of its own. */
export function onButton(parent: Element, act: (name: string, value: string) => void): void {
  parent.addEventListener("click", ({ target }) => {
    const button = target instanceof Element && target.closest("button");
    if (button) act(button.name, button.value);
  });
}

export function choice(label: string, options: Record<string, string>): HTMLSelectElement {
  const items = Object.entries(options).map(([value, text]) => html("option", { value }, text));
  return html("select", { "aria-label": label }, items);
}

export const pill = (tone: string, text: string) => html("span", `pill ${tone}`, text);
export const blank = (title: string, hint: Child) =>
  html("div", "blank", html("strong", "", title), html("p", "", hint));

export function chips(values: [name: string, value: unknown][]): HTMLElement {
  const chip = ([name, value]: [string, unknown]) =>
    html(
      "span",
      "chip",
      html("bdi", "dim", name),
      " ",
      html("bdi", "", typeof value === "string" ? value : JSON.stringify(value)),
    );
  return html("div", "chips", values.map(chip));
}
