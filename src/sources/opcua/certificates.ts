// The server's pinned certificate, and the gateway's own, without which OPC UA's library won't connect at all.
import { createPrivateKey, X509Certificate } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, resolve } from "node:path";
import { fileProblem } from "../../base/document/document.ts";
import { errorCode } from "../../base/errors.ts";
import type { OpcuaOptions } from "./options.ts";

export interface Identity {
  certificate: X509Certificate;
  /** In PEM. */
  key: string;
}

function readAs<T>(path: string, what: string, parse: (bytes: Buffer) => T): T {
  try {
    return parse(readFileSync(path));
  } catch (error) {
    const isFileError = /^E[A-Z]+$/.test(errorCode(error) ?? "");
    throw new Error(`cannot read ${path}: ${isFileError ? fileProblem(error) : `expected ${what}`}`);
  }
}

const readCertificate = (path: string) =>
  readAs(path, "a certificate in PEM or DER", (bytes) => new X509Certificate(bytes));

export const pinnedCertificate = ({ serverCertificate }: OpcuaOptions, baseFolder: string) =>
  serverCertificate === undefined ? undefined : readCertificate(resolve(baseFolder, serverCertificate));

/** Undefined if neither file exists yet. */
function readIdentity(options: OpcuaOptions, baseFolder: string): Identity | undefined {
  const [certificatePath, keyPath] = [resolve(baseFolder, options.certificate), resolve(baseFolder, options.key)];
  if (!existsSync(certificatePath) && !existsSync(keyPath)) return undefined;
  const key = readAs(keyPath, "a key in PEM, with no passphrase", (bytes) => createPrivateKey(bytes));
  return { certificate: readCertificate(certificatePath), key: String(key.export({ type: "pkcs8", format: "pem" })) };
}

export function checkCertificates(options: OpcuaOptions, baseFolder: string): void {
  pinnedCertificate(options, baseFolder);
  readIdentity(options, baseFolder);
}

async function makeIdentity(): Promise<Identity> {
  const tools = await import("node-opcua-crypto/web");
  const privateKey = await tools.generatePrivateKey(2048);
  const { cert } = await tools.createSelfSignedCertificate({
    privateKey,
    subject: "/CN=cygnet",
    applicationUri: `urn:${hostname()}:cygnet`,
    dns: [hostname()],
    purpose: tools.CertificatePurpose.ForApplication,
    // Fixed dates, since the clock may be unset when it is made, and nobody will come to renew it.
    notBefore: new Date("2000-01-01T00:00:00Z"),
    notAfter: new Date("2049-12-31T00:00:00Z"),
  });
  return { certificate: new X509Certificate(cert), key: (await tools.privateKeyToPEM(privateKey)).privPem };
}

/** Making a key takes seconds on a small machine, so a process does it once. */
let made: Promise<Identity> | undefined;

/** With security it is kept in files, since the server's owner must be able to trust it for good. */
export async function ownIdentity(options: OpcuaOptions, baseFolder: string): Promise<Identity> {
  const kept = () => (options.serverCertificate ? readIdentity(options, baseFolder) : undefined);
  const existing = kept();
  if (existing) return existing;
  made ??= makeIdentity();
  const identity = await made;
  // Another source may have written the files meanwhile.
  if (!options.serverCertificate || kept()) return kept() ?? identity;
  for (const [file, text, mode] of [
    [options.key, identity.key, 0o600],
    [options.certificate, identity.certificate.toString(), 0o644],
  ] as const) {
    mkdirSync(dirname(resolve(baseFolder, file)), { recursive: true });
    writeFileSync(resolve(baseFolder, file), text, { mode, flush: true });
  }
  return identity;
}
