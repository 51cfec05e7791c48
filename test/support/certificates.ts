// An authority, and certificates that it signed for a server on loopback and for a client.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "./basics.ts";
import { provide, skipWithout } from "./programs.ts";

export const openssl = provide({ program: "openssl", debian: ["openssl"], conda: ["openssl"] });

/** A test's `skip` option. */
export const withoutOpenssl = skipWithout("OpenSSL", openssl);

/** Gives the files' paths. Use it with `using`. */
export function makeCertificates() {
  const folder = scratchFolder();
  function issue(name: string, ...more: string[]) {
    const [cert, key] = [join(folder.path, `${name}.pem`), join(folder.path, `${name}.key`)];
    const newKey = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key];
    execFileSync(openssl, ["req", "-x509", "-subj", `/CN=${name}`, ...newKey, "-out", cert, ...more], {
      stdio: "pipe",
    });
    return { cert, key };
  }
  const authority = issue("authority");
  const signed = ["-CA", authority.cert, "-CAkey", authority.key, "-addext", "basicConstraints=critical,CA:FALSE"];
  const names = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"];
  const server = issue("server", ...signed, ...names);
  return {
    ca: authority.cert,
    server,
    client: issue("client", ...signed),
    /** The server's certificate once more, but valid only for this second. */
    expiring() {
      const request = execFileSync(openssl, ["req", "-new", "-key", server.key, "-subj", "/CN=server", ...names]);
      const args = ["x509", "-req", "-copy_extensions", "copy", ...signed.slice(0, 4), "-days", "0"];
      return execFileSync(openssl, args, { input: request, stdio: "pipe" });
    },
    /** For `createServer`. */
    serverOptions: { ca: readFileSync(authority.cert), cert: readFileSync(server.cert), key: readFileSync(server.key) },
    [Symbol.dispose]: folder.remove,
  };
}
