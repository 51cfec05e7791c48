// A private SeaweedFS, which speaks S3, on free loopback ports.
import { rmSync } from "node:fs";
import aws4 from "aws4";
import { freePort, until } from "./basics.ts";
import { provide, skipWithout } from "./programs.ts";
import { FolderServer } from "./server.ts";

const weed = provide({ program: "weed", conda: ["seaweedfs"] });

/** A test's `skip` option. */
export const withoutSeaweedfs = skipWithout("SeaweedFS", weed);

export const S3_ACCOUNT = { accessKeyId: "cygnet", secretAccessKey: "weed-s3cret" };

const PARTS = ["master", "volume", "filer", "s3"];

export class TestSeaweedfs extends FolderServer {
  readonly bucket = "history";
  /** It leaves sockets outside its folder, which are named after these. */
  private readonly ports: number[] = [];

  private constructor(readonly port: number) {
    super();
  }

  /** Returns once its bucket takes objects. */
  static async start() {
    const store = new TestSeaweedfs(await freePort());
    const ports = [`-s3.port=${store.port}`, "-s3.port.iceberg=0"];
    for (const name of ["master.port", "volume.port", "filer.port"]) ports.push(`-${name}=${await store.newPort()}`);
    for (const part of PARTS) ports.push(`-${part}.port.grpc=${await store.newPort()}`);
    const sockets = ["filer", "s3"].map((part) => `-${part}.localSocket=${store.folder.path}/${part}.sock`);
    const address = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", ...ports, ...sockets];
    const thrift = [
      "-master.telemetry=false",

      "-master.volumeSizeLimitMB=64",
      "-volume.max=100",
      "-volume.minFreeSpace=1MiB",
    ];
    const env = { AWS_ACCESS_KEY_ID: S3_ACCOUNT.accessKeyId, AWS_SECRET_ACCESS_KEY: S3_ACCOUNT.secretAccessKey };
    return store.setUp(async () => {
      const command = [weed, "server", `-dir=${store.folder.path}`, "-s3", ...address, ...thrift];
      await store.server.start(command, () => store.request("PUT", ""), { env, cwd: store.folder.path }, 120_000);
      await until("SeaweedFS to take an object", () => store.request("PUT", "/ready", "yes"), 60_000);
    });
  }

  private async newPort() {
    const port = await freePort();
    this.ports.push(port);
    return port;
  }

  private async request(method: string, rest: string, body?: string) {
    const [host, path] = [`127.0.0.1:${this.port}`, `/${this.bucket}${rest}`];
    const { headers } = aws4.sign({ service: "s3", region: "us-east-1", method, host, path, body }, S3_ACCOUNT);
    const response = await fetch(`http://${host}${path}`, { method, headers, body });
    const content = Buffer.from(await response.arrayBuffer());
    if (!response.ok) throw new Error(`${response.status} ${content}`);
    return content;
  }

  /** In the order of their keys. */
  async objects(prefix: string) {
    const listing = String(await this.request("GET", `?list-type=2&prefix=${encodeURIComponent(prefix)}`));
    const objects = [];
    for (const key of [...listing.matchAll(/<Key>(.*?)<\/Key>/g)].map((match) => match[1]).sort()) {
      objects.push({ key, content: await this.request("GET", `/${key.split("/").map(encodeURIComponent).join("/")}`) });
    }
    return objects;
  }

  override async remove() {
    await super.remove();
    for (const port of [this.port, ...this.ports]) {
      for (const part of PARTS) rmSync(`/tmp/seaweedfs-${part}-grpc-${port}.sock`, { force: true });
    }
  }
}
