// Runs vendors' JavaScript in QuickJS, compiled to WebAssembly. Nothing of the gateway or the machine is given to it.
import build from "@jitl/quickjs-singlefile-cjs-release-sync";
import {
  newQuickJSWASMModuleFromVariant,
  newVariant,
  type QuickJSContext,
  type QuickJSHandle,
  type QuickJSWASMModule,
  type VmCallResult,
} from "quickjs-emscripten-core";
import { errorText } from "../../base/errors.ts";
import { HARNESS, wrapped } from "./harness.ts";
import { checkOften, STEPS_A_CHECK } from "./pacing.ts";

const PAGE_BYTES = 65_536;
/** What the build needs to start. Pages that it never touches take no memory. */
const FIRST_BYTES = 16 * 2 ** 20;
/** For all codecs together. QuickJS's own limit undercounts in this build, so only WebAssembly's holds. */
const MOST_BYTES = 32 * 2 ** 20;
/** Small enough that QuickJS reports deep recursion before the runtime's own stack runs out. */
const STACK_BYTES = 128 * 1024;

/** A step is a call or a turn of a loop. Counting those is fair on a busy machine. */
const MOST_STEPS = 5_000_000;
/** Just after a frame has overrun. A flood of such frames must not stall the gateway. */
const MOST_STEPS_AFTER_OVERRUN = 50_000;
const AFTER_OVERRUN_MS = 10_000;
/** For steps that are few but slow. Much less would stop sound frames on a busy machine. */
const LONGEST_MS = 1000;
const LONGEST_RESULT = 1_000_000;

/** Deno gives the package's whole exports. The library would run with those too, but ignore the memory that it is given. */
const variant = (build as { default?: typeof build }).default ?? build;

let engine: QuickJSWASMModule | undefined;
let starting: Promise<unknown> | undefined;

export function startEngine(): Promise<unknown> {
  if (starting) return starting;
  const wasmMemory = new WebAssembly.Memory({ initial: FIRST_BYTES / PAGE_BYTES, maximum: MOST_BYTES / PAGE_BYTES });
  const emscriptenModule = { print() {}, printErr() {} } as object;
  starting = newQuickJSWASMModuleFromVariant(newVariant(variant, { wasmMemory, emscriptenModule })).then((started) => {
    engine = started;
  });
  return starting;
}

/** What the vendor's code did wrong, as against a failure of the engine. */
export class ScriptError extends Error {
  constructor(
    text: string,
    readonly line?: string | undefined,
  ) {
    super(text);
  }
}

interface Compiled {
  engine: QuickJSWASMModule;
  context: QuickJSContext;
  run: QuickJSHandle;
}

const FILE_NAME = "codec.js";

function scriptError(thrown: unknown): ScriptError {
  // With no memory left, QuickJS can't even make an error.
  if (thrown === null || thrown === "") return new ScriptError("it ran out of memory");
  const { name, message, stack } = Object(thrown);
  if (typeof message !== "string") return new ScriptError(typeof thrown === "string" ? thrown : JSON.stringify(thrown));
  if (message === "out of memory") return new ScriptError("it ran out of memory");
  return new ScriptError(`${name}: ${message}`, new RegExp(`${FILE_NAME}:(\\d+)`).exec(String(stack))?.[1]);
}

/** One file, in a heap of its own. */
export class Sandbox {
  private compiled: Compiled | undefined;
  private checksLeft = 0;
  private deadlineMs = 0;
  private overranAtMs = Number.NEGATIVE_INFINITY;

  /** `startEngine` must have resolved. Throws a ScriptError if the file can't be used. */
  constructor(private readonly source: string) {
    this.call(undefined);
  }

  /** Takes and gives JSON. Throws a ScriptError. */
  call(frame: string | undefined): string {
    if (!engine) throw new ScriptError("the sandbox was restarting after another frame had broken it");
    const steps = performance.now() - this.overranAtMs < AFTER_OVERRUN_MS ? MOST_STEPS_AFTER_OVERRUN : MOST_STEPS;
    this.checksLeft = steps / STEPS_A_CHECK;
    this.deadlineMs = Number.POSITIVE_INFINITY;
    try {
      if (this.compiled?.engine !== engine) this.compiled = this.compile(engine);
      // Compiling a large file on a slow machine is not held against the frame.
      this.deadlineMs = performance.now() + LONGEST_MS;
      const { context, run } = this.compiled;
      using argument = frame === undefined ? undefined : context.newString(frame);
      using result = this.unwrap(context, context.callFunction(run, context.undefined, argument ?? context.undefined));
      const text = context.getString(result);
      if (text.length > LONGEST_RESULT) throw new ScriptError(`it gave more than ${LONGEST_RESULT} characters`);
      return text;
    } catch (error) {
      if (!(error instanceof ScriptError)) throw this.replaceEngine(error);
      // What it has hung on a built-in object would otherwise fill the memory for good.
      if (error.message.includes("out of memory")) this.dispose();
      throw error;
    }
  }

  dispose(): void {
    const { compiled } = this;
    this.compiled = undefined;
    if (!compiled || compiled.engine !== engine) return;
    try {
      compiled.run.dispose();
      compiled.context.dispose();
    } catch (error) {
      this.replaceEngine(error);
    }
  }

  private compile(current: QuickJSWASMModule): Compiled {
    const context = current.newContext();
    context.runtime.setMaxStackSize(STACK_BYTES);
    checkOften(context, current.getWasmMemory(), () => --this.checksLeft < 0 || this.isPastDeadline());
    try {
      using harness = this.unwrap(context, context.evalCode(HARNESS, "harness", { type: "global" }));
      using file = this.unwrap(context, context.evalCode(wrapped(this.source), FILE_NAME, { type: "global" }));
      return {
        engine: current,
        context,
        run: this.unwrap(context, context.callFunction(harness, context.undefined, file)),
      };
    } catch (error) {
      if (error instanceof ScriptError) context.dispose();
      throw error;
    }
  }

  private isPastDeadline(): boolean {
    if (performance.now() > this.deadlineMs) this.checksLeft = -1;
    return this.checksLeft < 0;
  }

  private unwrap(context: QuickJSContext, result: VmCallResult<QuickJSHandle>): QuickJSHandle {
    if (!result.error) return result.value;
    using thrown = result.error;
    if (this.checksLeft >= 0) throw scriptError(context.dump(thrown));
    this.overranAtMs = performance.now();
    throw new ScriptError("it ran too long, and was stopped");
  }

  /** After a trap, the engine's memory can't be trusted. Every sandbox compiles its file again on the new one. */
  private replaceEngine(cause: unknown): ScriptError {
    [engine, starting] = [undefined, undefined];
    startEngine().catch(() => {});
    return new ScriptError(`it broke the sandbox: ${errorText(cause)}`);
  }
}
