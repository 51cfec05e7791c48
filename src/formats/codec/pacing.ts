// Has QuickJS ask more often whether to go on. By itself it asks at every 10,000th call or turn of a loop, and that many
// calls of a slow built-in function take minutes. It has no setting for this, so its countdown is lowered in its memory.
import type { QuickJSContext } from "quickjs-emscripten-core";

/** QuickJS's JS_INTERRUPT_COUNTER_INIT, to which it sets the countdown just before it asks. */
const USUAL_STEPS = 10_000;
export const STEPS_A_CHECK = 50;
/** More than a JSContext takes. */
const CONTEXT_WORDS = 128;

/** `mustStop` is asked at every STEPS_A_CHECK steps of the context's code. */
export function checkOften(context: QuickJSContext, memory: WebAssembly.Memory, mustStop: () => boolean): void {
  const start = (context as unknown as { ctx: { value: number } }).ctx.value;
  let words = new Int32Array(memory.buffer, start, CONTEXT_WORDS);
  let countdown: number | undefined;
  context.runtime.setInterruptHandler(() => {
    // A view is emptied when the memory grows.
    if (words.length === 0) words = new Int32Array(memory.buffer, start, CONTEXT_WORDS);
    // The first question comes before any of the vendor's code has run, when no other member can hold this number.
    countdown ??= words.indexOf(USUAL_STEPS);
    if (words[countdown] === USUAL_STEPS) words[countdown] = STEPS_A_CHECK;
    return mustStop();
  });
}
