// The admin port.

import { randomBytes } from "node:crypto";
import type { Hono } from "hono";
import { errorText } from "../base/errors.ts";
import type { Config } from "../config/load.ts";
import type { GatewayApi } from "../gateway/api.ts";
import type { Status } from "../gateway/status.ts";
import { cannotListen, hostAndPort } from "../protocols/listening/options.ts";
import { type Caller, type HttpServer, serveWeb } from "../protocols/listening/web-server.ts";
import { leaveAdminToken, removeAdminToken } from "./admin-token.ts";
import { createAdminApp } from "./app.ts";
import { troublesOf } from "./console/troubles.ts";

export class AdminServer {
  readonly ownToken = randomBytes(32).toString("base64url");
  private server: HttpServer | undefined;
  private app: Hono | undefined;
  private lastNote = "";

  constructor(
    private readonly gateway: GatewayApi,
    /** Routes from outside this folder, made anew after each reload. */
    private readonly otherRoutes: (gateway: GatewayApi) => Hono,
  ) {}

  async start(): Promise<void> {
    const { config, log } = this.gateway;
    const { admin } = config;
    const settings = { options: () => this.gateway.config.admin, log: log.child("admin"), fetch: this.fetch };
    this.server = await serveWeb(settings).catch((error: unknown) => {
      throw new Error(`admin: ${cannotListen("admin", admin, error).message}`);
    });
    this.refresh();
    log.info(`the console is at ${admin.tls ? "https" : "http"}://${hostAndPort(admin.host, this.server.port)}/`);
  }

  readonly fetch = (request: Request, caller?: Caller): Response | Promise<Response> => {
    this.app ??= createAdminApp(this.gateway, this.ownToken, this.otherRoutes(this.gateway));
    return this.app.fetch(request, caller);
  };

  /** Call it when the configuration has changed, since routes may hold on to parts of it. */
  refresh(): void {
    const { config } = this.gateway;
    const { host, tls } = config.admin;
    this.app = undefined;
    if (!this.server) return;
    const note = {
      file: config.file,
      host,
      port: this.server.port,
      token: this.ownToken,
      tls: tls && { cert: tls.cert },
    };
    if (JSON.stringify(note) === this.lastNote) return;
    try {
      leaveAdminToken(config, note);
      this.lastNote = JSON.stringify(note);
    } catch (error) {
      this.gateway.log.warn(`commands will need the configuration's own credentials: ${errorText(error)}`);
      this.withdrawToken();
    }
  }

  troublesOf(status: Status): string[] {
    return troublesOf(status).map(({ text }) => text);
  }

  async failedExamples(config: Config, file: string, text: string): Promise<string[]> {
    const { examplesIn, runExamples } = await import("./examples.ts");
    const results = await runExamples(config, examplesIn(file, text));
    return results.flatMap(({ name, problems }) => problems.map((problem) => `the example "${name}": ${problem}`));
  }

  async close(): Promise<void> {
    if (!this.server) return;
    this.withdrawToken();
    await this.server.close();
  }

  private withdrawToken(): void {
    try {
      removeAdminToken(this.gateway.config);
    } catch (error) {
      this.gateway.log.debug(`cannot remove the commands' token: ${errorText(error)}`);
    }
  }
}
