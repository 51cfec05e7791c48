import type { Verdict } from "../../contracts/sink.ts";
import type { HttpReply } from "../../protocols/http/client.ts";
import { verdictOf } from "../http-verdict.ts";

const element = (name: string, xml: string) => new RegExp(`<${name}>([^<]{0,300})`).exec(xml)?.[1];

export const errorCodeOf = ({ text }: HttpReply) => element("Code", text);

/** S3 takes any content, so its 400s are about tokens, regions and time-outs, and no fault of the events. */
export function s3Verdict(reply: HttpReply): Verdict {
  const code = errorCodeOf(reply);
  // The rest of the reply may repeat the signed request, with its token.
  const detail = code ? `${code}: ${element("Message", reply.text) ?? ""}` : "";
  const verdict = verdictOf({ ...reply, text: detail });
  if (verdict.kind === "written") return verdict;
  const region = reply.headers["x-amz-bucket-region"] ?? element("Region", reply.text);
  if (region && reply.status <= 400) {
    return {
      kind: "unavailable",
      reason: `the server answered ${reply.status} (${code}): the bucket is in the region ${region}`,
    };
  }
  const reason = reply.status === 403 && code ? `${verdict.reason} (${detail})` : verdict.reason;
  if (reply.status === 413 || code === "EntityTooLarge") return { kind: "rejected", reason, tooLarge: true };
  // A policy may allow some prefixes only.
  if (code === "AccessDenied") return { kind: "failed", reason };
  return verdict.kind === "unavailable" ? { ...verdict, reason } : { kind: "unavailable", reason };
}
