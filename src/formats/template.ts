/** Text with `{name}` in it. There is one more literal than there are names. */
export interface Template {
  literals: string[];
  names: string[];
}

/** Undefined when a brace has no partner, or a pair of them is empty. */
export function parseTemplate(text: string): Template | undefined {
  const parts = text.split(/\{([^{}]+)\}/);
  const literals = parts.filter((_, index) => index % 2 === 0);
  if (literals.some((literal) => /[{}]/.test(literal))) return undefined;
  return { literals, names: parts.filter((_, index) => index % 2 === 1) };
}

/** Undefined when a name has no value. */
export function fillTemplate(template: Template, lookUp: (name: string) => string | undefined): string | undefined {
  const { literals, names } = template;
  let text = literals[0] ?? "";
  for (let index = 0; index < names.length; index++) {
    const value = lookUp(names[index] ?? "");
    if (value === undefined) return undefined;
    text += value + literals[index + 1];
  }
  return text;
}
