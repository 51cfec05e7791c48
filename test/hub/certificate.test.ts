// The check that a site makes itself while its clock is behind, against chains that a real TLS server shows.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { connect, createServer } from "node:tls";
import { checkChainAndName, checkDates } from "../../src/protocols/hub/server-certificate.ts";
import { freePort, scratchFolder } from "../support/basics.ts";
import { openssl, withoutOpenssl } from "../support/certificates.ts";

test("a chain counts only if authorities signed it, up to a trusted one, for this server", {
  skip: withoutOpenssl,
}, async () => {
  using folder = scratchFolder();
  const pathOf = (name: string, kind = "pem") => join(folder.path, `${name}.${kind}`);
  const pemOf = (name: string) => readFileSync(pathOf(name), "utf8");
  function issue(
    name: string,
    issuer: string | undefined,
    isAuthority: boolean,
    { days = 30, cn = name, use = "serverAuth" } = {},
  ) {
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", pathOf(name, "key")];
    const signer = issuer ? ["-CA", pathOf(issuer), "-CAkey", pathOf(issuer, "key")] : [];
    const extensions = [
      `basicConstraints=critical,CA:${isAuthority}`,
      "subjectAltName=DNS:localhost",
      `extendedKeyUsage=${use}`,
    ];
    const args = ["req", "-x509", "-subj", `/CN=${cn}`, "-days", `${days}`, ...key, ...signer, "-out", pathOf(name)];
    execFileSync(openssl, [...args, ...extensions.flatMap((each) => ["-addext", each])], { stdio: "pipe" });
  }
  issue("root", undefined, true);
  issue("middle", "root", true, { days: 10 });
  issue("hub", "middle", false);
  issue("lookalike", undefined, true, { cn: "root" });
  issue("unrelated", "lookalike", false);
  issue("below", "hub", false);
  issue("client", "root", false, { use: "clientAuth" });

  async function check(chain: string[], host = "localhost", ca: string | null = "root") {
    const [port, key] = [await freePort(), readFileSync(pathOf(chain[0], "key"))];
    const server = createServer({ key, cert: chain.map(pemOf).join("") }, (socket) => socket.on("error", () => {}));
    await once(server.listen(port, "127.0.0.1"), "listening");
    const socket = connect({ port, host: "127.0.0.1", rejectUnauthorized: false });
    try {
      await once(socket, "secureConnect");
      return checkChainAndName(socket, host, ca ? pemOf(ca) : undefined);
    } finally {
      socket.destroy();
      server.close();
    }
  }
  const validity = await check(["hub", "middle"]);
  checkDates(validity, Date.now());
  assert.throws(() => checkDates(validity, 0), /not yet valid/);
  assert.throws(() => checkDates(validity, Date.now() + 15 * 86_400_000), /has expired/);
  await check(["lookalike"], "localhost", "lookalike");
  await assert.rejects(check(["hub", "middle"], "elsewhere.example"), /altnames/);
  // Deno does not show a certificate's purpose.
  if (!("Deno" in globalThis)) await assert.rejects(check(["client"]), /not for a server/);
  await assert.rejects(check(["hub", "middle"], "localhost", null), /not from a trusted authority/);
  for (const chain of [["hub"], ["unrelated", "lookalike"], ["below", "hub", "middle"]]) {
    await assert.rejects(check(chain), /not from a trusted authority/, chain.join());
  }
});
