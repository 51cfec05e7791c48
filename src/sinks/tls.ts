import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import type { TlsOptions } from "./options.ts";

export type Certificates = { [K in keyof TlsOptions]?: string };

/** Call it for each new connection, so that renewed files need no restart. */
export async function readCertificates(tls: TlsOptions | undefined, baseFolder: string): Promise<Certificates> {
  const certificates: Certificates = {};
  for (const name of ["ca", "cert", "key"] as const) {
    if (tls?.[name]) certificates[name] = await readFile(resolve(baseFolder, tls[name]), "utf8");
  }
  return certificates;
}
