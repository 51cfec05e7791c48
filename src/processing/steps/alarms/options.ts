import * as v from "valibot";
import { described, duration, text } from "../../../base/options.ts";
import { sinkNames, someTime } from "../../../rules/options.ts";
import { when } from "../../selection.ts";

export const alarmOptions = v.pipe(
  v.strictObject({
    when,
    raise: described("An expression. The alarm is raised when it is true.", v.optional(text)),
    clear: described("An expression that clears it. By default, that `raise` is false.", v.optional(text)),
    for: described("How long `raise` must stay true first.", v.optional(duration)),
    silentFor: described("Or the silence of an entity that raises it. Its next event clears it.", v.optional(someTime)),
    to: described("The sinks that get its events. By default all that are not `routedOnly`.", v.optional(sinkNames)),
  }),
  v.check(
    ({ raise, silentFor }) => (raise === undefined) !== (silentFor === undefined),
    'either "raise" or "silentFor"',
  ),
  v.check(
    (options) => options.raise !== undefined || (options.clear ?? options.for) === undefined,
    'no "clear" or "for" beside "silentFor"',
  ),
);
export type AlarmOptions = v.InferOutput<typeof alarmOptions>;
