// What a context broker's replies to an update mean.
import { type Outcome, type Verdict, WRITTEN } from "../../contracts/sink.ts";
import type { Value } from "../../event/event.ts";
import { stringifyJson } from "../../event/json.ts";
import { type HttpReply, listOr, objectOr, replyObject } from "../../protocols/http/client.ts";
import { verdictOf } from "../http-verdict.ts";

const BLAMES_CONTENT = /\/(BadRequestData|InvalidRequest|AlreadyExists|OperationNotSupported)$/;
/** These concern a header of the request, and so would refuse any entity. */
const OF_THE_TENANT =
  /tenant name|Invalid tenant|NonexistentTenant|in ServicePath|Service Paths? allowed|LdContextNotAvailable|download (the )?@?context/i;

function refusal(reason: string, isOfContent: boolean): Verdict {
  if (OF_THE_TENANT.test(reason)) return { kind: "failed", reason };
  return { kind: isOfContent ? "rejected" : "unavailable", reason };
}

function problemVerdict(problem: Value | undefined): Verdict {
  const { type, errorCode, status = errorCode } = objectOr(problem);
  const isOfContent = typeof status === "number" ? [400, 409, 422].includes(status) : BLAMES_CONTENT.test(String(type));
  return refusal(`the broker answered ${stringifyJson(problem ?? null).slice(0, 300)}`, isOfContent);
}

/** The entities that were stored, and an error for each of the others. Scorpio has names of its own for the members. */
function eachEntity(reply: HttpReply, ids: readonly (string | undefined)[]): Outcome {
  const { success, errors } = replyObject(reply);
  const stored = new Set<Value | undefined>(listOr(success));
  const problems = new Map(
    listOr(errors)
      .map(objectOr)
      .map(({ entityId, id, error, ProblemDetails }) => [entityId ?? id, error ?? ProblemDetails]),
  );
  const unanswered: Verdict = { kind: "unavailable", reason: `the broker's ${reply.status} says nothing of an entity` };
  const verdicts = ids.map((id) => {
    if (problems.has(id)) return problemVerdict(problems.get(id));
    return stored.has(id) ? WRITTEN : unanswered;
  });
  return { kind: "each", verdicts };
}

/** `ids` are those of the request's entities, in NGSI-LD. */
export function updateOutcome(reply: HttpReply, isLd: boolean, ids: readonly (string | undefined)[]): Outcome {
  const { status } = reply;
  if (status === 204 || (isLd && status === 201)) return WRITTEN;
  // Scorpio answers 400 with the same list when it stored none, whatever the cause.
  if (isLd && (status === 207 || (status === 400 && listOr(replyObject(reply).errors).length > 0)))
    return eachEntity(reply, ids);
  const verdict = verdictOf(reply);
  if (verdict.kind === "written") {
    return {
      kind: "unavailable",
      reason: `the server answered ${status}, as no broker does: check "url" and the login`,
    };
  }
  return verdict.kind === "rejected" && !verdict.tooLarge ? refusal(verdict.reason, true) : verdict;
}
