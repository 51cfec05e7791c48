// Turns an expression as users write it into plain CEL. Whole numbers become doubles, so that 9 / 5 is 1.8, and each
// use of an attribute becomes a variable that the caller fills.
import type { ASTNode } from "@marcbachmann/cel-js";
import { compileSearch } from "../pattern.ts";
import { AS_DOUBLE, LINEAR_MATCHES } from "./environment.ts";

/** The functions that look at the entity's last event. */
export const LOOK_BACKS = ["previous", "delta", "rate", "change", "slope"] as const;
export type LookBackName = (typeof LOOK_BACKS)[number];

export interface Input {
  variable: string;
  attribute: string;
  lookBack?: LookBackName | undefined;
  /** It stands in `has(...)`, so its variable says only whether there is a value. */
  isTest?: boolean;
}

type Use = Omit<Input, "variable">;

/** The methods whose first argument names a variable of their own. */
const MACROS = ["all", "exists", "exists_one", "map", "filter"];
const GIVES_INTEGER = /^(size|int|indexOf|lastIndexOf|get[A-Z]\w+)$/;

const isName = (node: ASTNode, name: string) => node.op === "id" && node.args === name;
const textOf = (node: ASTNode | undefined) => (node?.op === "value" && typeof node.args === "string" ? node.args : "");

/** `level`, or for any name `attrs.level` and `attrs["PM2.5"]`. */
function attributeIn(node: ASTNode | undefined, bound: readonly string[]): string | undefined {
  if (node?.op === "id") return bound.includes(node.args) ? undefined : node.args;
  if (node?.op === "." && isName(node.args[0], "attrs")) return node.args[1];
  return node?.op === "[]" && isName(node.args[0], "attrs") ? textOf(node.args[1]) || undefined : undefined;
}

function useIn(node: ASTNode, bound: readonly string[]): Use | undefined {
  if (node.op !== "call") {
    const attribute = attributeIn(node, bound);
    return attribute === undefined ? undefined : { attribute };
  }
  const [name, [first, ...others]] = node.args;
  if (name === "has") {
    const tested = first && others.length === 0 ? useIn(first, bound) : undefined;
    return tested && { ...tested, isTest: true };
  }
  const lookBack = LOOK_BACKS.find((each) => each === name);
  if (!lookBack) return undefined;
  const attribute = others.length === 0 ? attributeIn(first, bound) : undefined;
  if (attribute !== undefined) return { attribute, lookBack };
  throw new Error(`${name}() takes one attribute's name, as in ${name}(total): compute anything else first`);
}

class Rewriter {
  readonly inputs: Input[] = [];
  /** False if it has an operator that can do without one of its operands. */
  needsAllInputs = true;
  private text = "";
  private copiedTo = 0;

  constructor(private readonly source: string) {}

  get result(): string {
    return this.text + this.source.slice(this.copiedTo);
  }

  /** Goes from left to right, as `replace` needs. */
  visit(node: ASTNode, bound: readonly string[]): void {
    const use = useIn(node, bound);
    if (use) this.replace(node.start, node.end, this.variableOf(use));
    else if (node.op === "value") this.visitValue(node);
    else if (node.op === "rcall") this.visitMethod(node, bound);
    else if (node.op === "call" && node.args[0] === "has") this.visitTestOfPart(node, bound);
    else if (node.op === "[]") this.visitIndex(node, bound);
    else {
      if (["||", "&&", "?:"].includes(node.op)) this.needsAllInputs = false;
      for (const part of [node.args].flat(3)) if (typeof part === "object") this.visit(part as ASTNode, bound);
    }
    const isCall = node.op === "call" || node.op === "rcall";
    if (isCall && GIVES_INTEGER.test(node.args[0])) this.replace(node.end, node.end, `.${AS_DOUBLE}()`);
  }

  private visitValue({ args, start, end }: ASTNode): void {
    if (typeof args === "bigint") this.replace(start, end, `${args}.0`);
  }

  /** `has(position.lat)` is false, and not without a value, where there is no `position`. */
  private visitTestOfPart(
    { args: [, parts], start, end }: Extract<ASTNode, { op: "call" }>,
    bound: readonly string[],
  ): void {
    const attribute = parts[0]?.op === "." ? attributeIn(parts[0].args[0], bound) : undefined;
    if (attribute !== undefined) this.replace(start, start, `(${this.variableOf({ attribute, isTest: true })} && `);
    for (const part of parts) this.visit(part, bound);
    if (attribute === undefined) return;
    this.replace(end, end, ")");
    this.needsAllInputs = false;
  }

  /** A double serves as an index, but only the type `dyn` gets it past the library's check. */
  private visitIndex({ args: [list, index], end }: Extract<ASTNode, { op: "[]" }>, bound: readonly string[]): void {
    this.visit(list, bound);
    const start = this.source.indexOf("[", list.end) + 1;
    this.replace(start, start, "dyn(");
    this.visit(index, bound);
    this.replace(end - 1, end - 1, ")");
  }

  private visitMethod(node: Extract<ASTNode, { op: "rcall" }>, bound: readonly string[]): void {
    const [name, receiver, args] = node.args;
    const nameStart = this.source.indexOf(name, receiver.end);
    // CEL's own extension spells `abs(x)` as `math.abs(x)`.
    if (isName(receiver, "math")) this.replace(receiver.start, nameStart, "");
    else this.visit(receiver, bound);
    if (name === "matches") {
      if (!textOf(args[0])) throw new Error('matches() takes a pattern in quotes, as in name.matches("^pump")');
      compileSearch(textOf(args[0]));
      this.replace(nameStart, nameStart + name.length, LINEAR_MATCHES);
    }
    const inner = MACROS.includes(name) && args[0]?.op === "id" ? [...bound, args[0].args] : bound;
    for (const each of args) this.visit(each, inner);
  }

  private variableOf(use: Use): string {
    const isSame = (input: Input) =>
      input.attribute === use.attribute && input.lookBack === use.lookBack && input.isTest === use.isTest;
    const input = this.inputs.find(isSame) ?? { variable: `_input${this.inputs.length}`, ...use };
    if (!this.inputs.includes(input)) this.inputs.push(input);
    return input.variable;
  }

  private replace(start: number, end: number, text: string): void {
    this.text += this.source.slice(this.copiedTo, start) + text;
    this.copiedTo = end;
  }
}

/** Throws the reason if a function of cygnet's own is misused. */
export function rewrite(source: string, ast: ASTNode) {
  const rewriter = new Rewriter(source);
  rewriter.visit(ast, []);
  return { text: rewriter.result, inputs: rewriter.inputs, needsAllInputs: rewriter.needsAllInputs };
}
