// Signed requests to AWS. Credentials come from the options or the environment, and are never fetched.
import process from "node:process";
import aws4 from "aws4";
import { HttpClient, type HttpReply, type HttpRequest } from "../../protocols/http/client.ts";
import type { AwsAccount, AwsOptions } from "./options.ts";

/** AWS refuses a signature whose time is off by five minutes, or fifteen for S3. */
const TOLERATED_SKEW_MS = 60_000;

export function regionOf({ region }: AwsAccount): string {
  return region ?? (process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || "us-east-1");
}

/** Without a slash at the end. */
export function endpointOf(service: string, options: AwsOptions): string {
  const region = regionOf(options);
  const own = `https://${service}.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
  const { origin, pathname } = new URL(options.endpoint ?? own);
  return origin + pathname.replace(/\/+$/, "");
}

/** The parts of a key belong together, so they all come from one place. */
function credentialsOf(account: AwsAccount): aws4.Credentials {
  const { env } = process;
  const [accessKeyId, secretAccessKey, sessionToken] =
    account.accessKeyId || account.secretAccessKey
      ? [account.accessKeyId, account.secretAccessKey, account.sessionToken]
      : [env.AWS_ACCESS_KEY_ID, env.AWS_SECRET_ACCESS_KEY, env.AWS_SESSION_TOKEN];
  if (accessKeyId && secretAccessKey) return { accessKeyId, secretAccessKey, ...(sessionToken && { sessionToken }) };
  throw new Error(
    'there are no credentials: set both "accessKeyId" and "secretAccessKey", or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY',
  );
}

export class AwsClient {
  private readonly http: HttpClient;
  /** How far the service's clock is ahead of ours, which on a device without a battery may be years. */
  private skewMs = 0;

  /** `service` is the name that signatures use, such as `s3` or `dynamodb`. */
  constructor(
    private readonly service: string,
    private readonly options: AwsOptions,
    baseFolder: string,
  ) {
    this.http = new HttpClient({ headers: {}, tls: options.tls }, baseFolder);
  }

  async send(request: HttpRequest, signal: AbortSignal): Promise<HttpReply> {
    const reply = await this.http.send({ ...request, headers: this.signedHeaders(request) }, signal);
    const skewMs = Date.parse(reply.headers.date ?? "") - Date.now();
    if (Math.abs(skewMs - this.skewMs) > TOLERATED_SKEW_MS) this.skewMs = skewMs;
    return reply;
  }

  private signedHeaders({ method, url, headers, body = "" }: HttpRequest): Record<string, string> {
    const { service, options } = this;
    const { host, pathname, search } = new URL(url);
    const given = Object.entries({ ...headers, ...options.headers }).map(([name, text]) => [name.toLowerCase(), text]);
    const date = new Date(Date.now() + this.skewMs).toISOString().replace(/[:-]|\.\d+/g, "");
    const signed = aws4.sign(
      {
        service,
        region: regionOf(options),
        method,
        host,
        path: pathname + search,
        headers: { ...Object.fromEntries(given), "X-Amz-Date": date },
        body: typeof body === "string" ? body : Buffer.from(body.buffer, body.byteOffset, body.byteLength),
      },
      credentialsOf(options),
    );
    return Object.fromEntries(
      Object.entries(signed.headers ?? {}).map(([name, text]) => [name.toLowerCase(), `${text}`]),
    );
  }

  close(): void {
    this.http.close();
  }
}
