// The page is built from elements and text nodes only, so no device's text is ever read as markup.

export type Child = Node | string | false | undefined | readonly Child[];
type Attributes = Record<string, string | number | undefined>;

const nodesOf = (child: Child): (Node | string)[] =>
  Array.isArray(child) ? child.flatMap(nodesOf) : child ? [child as Node | string] : [];

/** A text in place of the attributes is the class. */
export function html<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes | string = "",
  ...children: Child[]
) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (value !== undefined && (value !== "" || name === "value")) element.setAttribute(name, String(value));
  }
  element.append(...nodesOf(children));
  return element;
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
export function onButton(parent: HTMLElement, act: (name: string, value: string) => void): void {
  parent.addEventListener("click", ({ target, detail }) => {
    const button = target instanceof Element ? target.closest("button") : null;
    // By the second click of a double click, another row's button may have moved under the pointer.
    if (button?.name && detail < 2) act(button.name, button.value);
  });
}
