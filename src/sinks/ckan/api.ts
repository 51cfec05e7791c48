// CKAN's Action API, and what its errors mean.
import type { ValueObject } from "../../event/event.ts";
import { stringifyJson } from "../../event/json.ts";
import { below } from "../../protocols/http/auth.ts";
import { HttpClient, type HttpReply, objectOr, replyObject } from "../../protocols/http/client.ts";
import { Halt } from "../chunks.ts";
import { verdictOf } from "../http-verdict.ts";
import type { CkanSinkOptions } from "./options.ts";

/** The DataStore passes its database's troubles on as validation errors. */
const OF_THE_DATABASE =
  /took too long|statement timeout|server closed|terminating connection|connection (to server|already)|read-only transaction|could not extend|deadlock detected/i;
const OF_THE_TABLE =
  /^\{"(fields|table|key|read-only|resource_id)"|has extra keys|no unique or exclusion constraint|permission denied/;

export class CkanApi {
  private readonly client: HttpClient;

  constructor(
    private readonly options: CkanSinkOptions,
    baseFolder: string,
  ) {
    this.client = new HttpClient(options, baseFolder);
  }

  /** Throws a Halt unless the action succeeds. */
  async call(action: string, input: object | string, signal: AbortSignal): Promise<ValueObject> {
    return await this.resultOf(action, await this.send(action, input, signal), signal);
  }

  /** Undefined when CKAN has no such thing. */
  async find(action: string, input: object, signal: AbortSignal): Promise<ValueObject | undefined> {
    const reply = await this.send(action, input, signal);
    return reply.status === 404 && replyObject(reply).success === false
      ? undefined
      : await this.resultOf(action, reply, signal);
  }

  /** CKAN takes a wrong token for none, and so refuses it only what it refuses a stranger. */
  async checkToken(signal: AbortSignal): Promise<void> {
    const reply = await this.send("user_show", {}, signal);
    const isStranger = reply.status === 403 || (reply.status === 404 && replyObject(reply).success === false);
    if (isStranger) throw new Halt({ kind: "unavailable", reason: 'CKAN does not know the "token"' });
    const verdict = verdictOf(reply);
    // An older CKAN wants to be told which user to show.
    if (verdict.kind === "unavailable") throw new Halt(verdict);
  }

  private send(action: string, input: object | string, signal: AbortSignal): Promise<HttpReply> {
    const url = below(this.options.url, `/api/3/action/${action}`);
    const headers = { "content-type": "application/json", authorization: this.options.token };
    const body = typeof input === "string" || Buffer.isBuffer(input) ? input : stringifyJson(input);
    return this.client.send({ method: "POST", url, headers, body, maxReplyBytes: 32_000_000 }, signal);
  }

  private async resultOf(action: string, reply: HttpReply, signal: AbortSignal): Promise<ValueObject> {
    const { success, result, error } = replyObject(reply);
    if (success === true && result !== undefined) return objectOr(result);
    const isWrite = action === "datastore_upsert";
    if (success !== false || reply.status >= 500) {
      const verdict = verdictOf(reply);
      if (verdict.kind === "written") throw new Error('the reply is not CKAN\'s: check "url"');
      throw new Halt(isWrite && reply.status === 413 ? verdict : { ...verdict, kind: "unavailable" });
    }
    if (reply.status === 403) await this.checkToken(signal);
    const { __type, ...details } = objectOr(error);
    const detail = stringifyJson(details);
    const reason = `CKAN answered ${action} with ${__type}: ${detail.slice(0, 400)}`;
    if (OF_THE_DATABASE.test(detail)) throw new Halt({ kind: "unavailable", reason });
    throw new Halt({
      kind: isWrite && reply.status === 409 && !OF_THE_TABLE.test(detail) ? "rejected" : "failed",
      reason,
    });
  }

  close(): void {
    this.client.close();
  }
}
