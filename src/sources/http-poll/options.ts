import * as v from "valibot";
import { described, messageLimit } from "../../base/options.ts";
import { hasOneLogin, httpLoginEntries, ONE_LOGIN, webUrl } from "../../protocols/http/options.ts";
import { inputsOr } from "../options.ts";
import { scheduleEntries } from "../polling/options.ts";

export const httpPollOptions = v.pipe(
  v.strictObject({
    type: v.literal("http-poll"),
    url: described("Is fetched with GET at each poll.", webUrl("http://10.0.0.7/status")),
    ...scheduleEntries("5s"),
    ...httpLoginEntries,
    maxBodyBytes: described("A longer reply is a failed poll.", v.optional(messageLimit, "1MiB")),
    inputs: inputsOr([{ match: "#", entityId: "{clientId}" }]),
  }),
  v.check((options) => hasOneLogin(options), ONE_LOGIN),
);
export type HttpPollOptions = v.InferOutput<typeof httpPollOptions>;
