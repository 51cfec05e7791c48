// The admin port.
import { randomBytes } from "node:crypto";
import { errorText } from "../base/errors.ts";
import type { HttpServer } from "../base/http-server.ts";
import type { Gateway } from "../gateway/gateway.ts";
import { cannotListen, hostAndPort } from "../protocols/listening/options.ts";
import { type Caller, serveWeb } from "../protocols/listening/web-server.ts";
import { leaveAdminToken, removeAdminToken } from "./admin-token.ts";
import { createAdminApp } from "./app.ts";

export class AdminServer {
  readonly ownToken = randomBytes(32).toString("base64url");
  private server: HttpServer | undefined;
  private app: ReturnType<typeof createAdminApp> | undefined;
  private lastPass = "";

  constructor(private readonly gateway: Gateway) {}

  async start(): Promise<void> {
    const { core, log } = this.gateway;
    const { admin } = core.config;
    const settings = { options: () => core.config.admin, log: log.child("admin"), fetch: this.fetch };
    this.server = await serveWeb(settings).catch((error: unknown) => {
      throw new Error(`admin: ${cannotListen("admin", admin, error).message}`);
    });
    this.refresh();
    log.info(`the console is at ${admin.tls ? "https" : "http"}://${hostAndPort(admin.host, this.server.port)}/`);
  }

  readonly fetch = (request: Request, caller?: Caller): Response | Promise<Response> => {
    this.app ??= createAdminApp(this.gateway);
    return this.app.fetch(request, caller);
  };

  /** Call it when the configuration has changed, since routes may hold on to parts of it. */
  refresh(): void {
    const { config } = this.gateway.core;
    const { host, tls } = config.admin;
    this.app = undefined;
    if (!this.server) return;
    const pass = {
      file: config.file,
      host,
      port: this.server.port,
      token: this.ownToken,
      tls: tls && { cert: tls.cert },
    };
    if (JSON.stringify(pass) === this.lastPass) return;
    try {
      leaveAdminToken(config, pass);
      this.lastPass = JSON.stringify(pass);
    } catch (error) {
      this.gateway.log.warn(`commands will need the configuration's own credentials: ${errorText(error)}`);
      this.withdrawPass();
    }
  }

  async close(): Promise<void> {
    if (!this.server) return;
    this.withdrawPass();
    await this.server.close();
  }

  private withdrawPass(): void {
    try {
      removeAdminToken(this.gateway.core.config);
    } catch (error) {
      this.gateway.log.debug(`cannot remove the commands' pass: ${errorText(error)}`);
    }
  }
}
