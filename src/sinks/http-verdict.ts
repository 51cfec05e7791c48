// What a status means, for every sink that speaks HTTP.
import { STATUS_CODES } from "node:http";
import { errorText } from "../base/errors.ts";
import { type Verdict, WRITTEN } from "../contracts/sink.ts";
import { type HttpReply, retryAfterMs } from "../protocols/http/client.ts";

/** Only a status that blames the content rejects events. For any other, waiting loses nothing. */
export function verdictOf({ status, headers, text }: HttpReply): Verdict {
  if (status >= 200 && status < 300) return WRITTEN;
  const answer = `the server answered ${status} ${STATUS_CODES[status] ?? ""}`.trim();
  if (status >= 300 && status < 400) {
    const target = headers.location?.split("?")[0] ?? "another address";
    return { kind: "unavailable", reason: `${answer}: if ${target} is right, set "url" to it` };
  }
  // The reply to wrong credentials may repeat them.
  if (status === 401 || status === 403) return { kind: "unavailable", reason: `${answer}: check the credentials` };
  if (status === 407) return { kind: "unavailable", reason: `${answer}: check the credentials in HTTP_PROXY` };
  const detail = text.replace(/\s+/g, " ").trim().slice(0, 300);
  const reason = detail ? `${answer}: ${detail}` : answer;
  if (status === 413) return { kind: "rejected", reason, tooLarge: true };
  if (status === 400 || status === 409 || status === 422) return { kind: "rejected", reason };
  return { kind: "unavailable", reason, retryAfterMs: retryAfterMs(headers) };
}

/** For `catch`. It names only the origin, since a path or a query may hold a secret. */
export const unreachable = (url: string) => (error: unknown) => {
  throw new Error(`cannot reach ${new URL(url).origin}: ${errorText(error)}`);
};
