import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import * as v from "valibot";
import { described, text } from "../base/options.ts";

export const tlsOptions = v.strictObject({
  ca: described("A PEM file with the authorities to trust, in place of the usual ones.", v.optional(text)),
  cert: described("A PEM file with the client's certificate.", v.optional(text)),
  key: described("A PEM file with that certificate's key.", v.optional(text)),
});
export type TlsOptions = v.InferOutput<typeof tlsOptions>;

export type Certificates = { [K in keyof TlsOptions]?: string };

/** Call it for each new connection, so that renewed files need no restart. */
export async function readCertificates(tls: TlsOptions | undefined, baseFolder: string): Promise<Certificates> {
  const certificates: Certificates = {};
  for (const name of ["ca", "cert", "key"] as const) {
    if (tls?.[name]) certificates[name] = await readFile(resolve(baseFolder, tls[name]), "utf8");
  }
  return certificates;
}
