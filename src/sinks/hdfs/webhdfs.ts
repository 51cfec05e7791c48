// The WebHDFS protocol, which HttpFS speaks too.

import { below, LoggedInClient } from "../../protocols/http/auth.ts";
import { type HttpReply, type HttpRequest, objectOr, replyObject } from "../../protocols/http/client.ts";
import { Halt } from "../chunks.ts";
import { verdictOf } from "../http-verdict.ts";
import type { Text } from "../text.ts";
import type { HdfsSinkOptions } from "./options.ts";

/** These concern one file or folder. Any other exception, such as safe mode, concerns the cluster. */
const OF_ONE_PATH =
  /AccessControl|QuotaExceeded|AlreadyBeingCreated|RecoveryInProgress|FileAlreadyExists|FileNotFound|ParentNotDirectory|PathComponentTooLong|MaxDirectoryItems|InvalidPath/;

const exceptionOf = (reply: HttpReply) => objectOr(replyObject(reply).RemoteException);
const isMissing = (reply: HttpReply) =>
  reply.status === 404 && exceptionOf(reply).exception === "FileNotFoundException";

/** HDFS takes any bytes, so no reply blames the events. */
function checked(reply: HttpReply): HttpReply {
  const verdict = verdictOf(reply);
  if (verdict.kind === "written") return reply;
  const { exception, message } = exceptionOf(reply);
  if (exception === undefined || reply.status === 401) throw new Halt({ ...verdict, kind: "unavailable" });
  const reason = `HDFS answered ${reply.status} ${exception}: ${String(message).split("\n", 1)[0]?.slice(0, 400)}`;
  const isOfOnePath = OF_ONE_PATH.test(String(exception)) || /lease|Permission denied/.test(reason);
  throw new Halt({ kind: isOfOnePath ? "failed" : "unavailable", reason });
}

export class WebHdfs {
  private readonly client: LoggedInClient;
  private readonly servers: string[];
  private current = 0;

  constructor(
    private readonly options: HdfsSinkOptions,
    baseFolder: string,
  ) {
    this.client = new LoggedInClient(options, baseFolder);
    this.servers = [options.url, ...options.standbyUrls];
  }

  /** Undefined if there is no such file. */
  async lengthOf(path: string, signal: AbortSignal): Promise<number | undefined> {
    const reply = await this.ask("GET", path, { op: "GETFILESTATUS" }, signal);
    if (isMissing(reply)) return undefined;
    const { length } = objectOr(replyObject(checked(reply)).FileStatus);
    if (typeof length !== "number") throw new Error('the server does not speak WebHDFS: check "url"');
    return length;
  }

  async lastByte(path: string, length: number, signal: AbortSignal): Promise<string> {
    const reply = await this.ask("GET", path, { op: "OPEN", offset: String(length - 1), length: "1" }, signal);
    return checked(reply.status === 307 ? await this.follow(reply, { method: "GET" }, signal) : reply).text;
  }

  /** Returns once the file is closed, which is when every DataNode of the pipeline has the data. */
  async write(op: "CREATE" | "APPEND", path: string, body: Text, signal: AbortSignal): Promise<void> {
    const method = op === "CREATE" ? "PUT" : "POST";
    const reply = await this.ask(method, path, op === "CREATE" ? { op, overwrite: "false" } : { op }, signal);
    if (reply.status !== 307)
      throw new Error(`the server answered ${checked(reply).status}, and named no place for the data`);
    const headers = { "content-type": "application/octet-stream" };
    const stored = checked(await this.follow(reply, { method, body, headers }, signal));
    // HttpFS answers with the file's address in JSON, and a DataNode with nothing.
    if (!/^\s*($|\{)/.test(stored.text)) throw new Error("a web page answered in place of the DataNode");
  }

  /** Tries each server once, starting with the one that answered last. */
  private async ask(method: string, path: string, query: Record<string, string>, signal: AbortSignal) {
    const encoded = path.toWellFormed().split("/").map(encodeURIComponent).join("/");
    const search = new URLSearchParams({ ...query, "user.name": this.options.user });
    for (let left = this.servers.length - 1; ; left--) {
      const index = this.current;
      const url = below(this.servers[index] as string, `/webhdfs/v1${encoded}?${search}`);
      const moveOn = () => {
        this.current = (index + 1) % this.servers.length;
        return left > 0 && !signal.aborted;
      };
      try {
        const reply = await this.client.send(
          { method, url, keepsRedirects: true, ...(method !== "GET" && { body: "" }) },
          signal,
        );
        const isAway = reply.status > 500 || exceptionOf(reply).exception === "StandbyException";
        if (!isAway || !moveOn()) return { ...reply, url };
      } catch (error) {
        if (!moveOn()) throw error;
      }
    }
  }

  /** A DataNode is another host, and gets none of our credentials: its address holds all that it needs. */
  private follow(from: HttpReply & { url: string }, request: Omit<HttpRequest, "url">, signal: AbortSignal) {
    const [asked, target] = [new URL(from.url), new URL(from.headers.location ?? "", from.url)];
    if (target.protocol !== "https:" && target.protocol !== asked.protocol) {
      throw new Error(`the server redirects to ${target.protocol}//${target.host}, which is less secure than "url"`);
    }
    const isSameServer = target.origin === asked.origin;
    if (isSameServer) Object.assign(target, { username: asked.username, password: asked.password });
    return (isSameServer ? this.client : this.client.anonymous).send({ ...request, url: target.href }, signal);
  }

  close(): void {
    this.client.close();
  }
}
