import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { test } from "node:test";
import { makeCertificates, withoutOpenssl } from "../support/certificates.ts";
import { TestMariadb, withoutMariadb } from "../support/mariadb.ts";
import { ownedByPostgres, TestPostgres, withoutPostgres } from "../support/postgres.ts";
import { SLOW, startRig } from "./rig.ts";

const SERVERS = [
  {
    type: "postgres",
    skip: withoutPostgres,
    start: ({ cert, key }) =>
      TestPostgres.start({ ssl: "on", ssl_cert_file: cert, ssl_key_file: ownedByPostgres(key) }),
  },
  {
    type: "mysql",
    skip: withoutMariadb,
    start: ({ cert, key }) => TestMariadb.start([`--ssl-cert=${cert}`, `--ssl-key=${key}`]),
  },
];

for (const { type, skip, start } of SERVERS) {
  const options = { ...SLOW, skip: skip || withoutOpenssl };

  test(`the ${type} sink waits for a certificate that it trusts, and needs no restart`, options, async () => {
    using certificates = makeCertificates();
    using outdated = makeCertificates();
    await using server = await start(certificates.server);
    await using rig = await startRig({ type, url: server.urlOf("postgres"), tls: { ca: outdated.ca } });
    await rig.send({ seq: 1 });
    assert.match((await rig.becomes("waiting")).lastError, /certificate/i);
    copyFileSync(certificates.ca, outdated.ca);
    assert.equal((await rig.drained()).delivered, 1);
  });

  test(`the ${type} sink refuses a trusted certificate that names another host`, options, async () => {
    using certificates = makeCertificates();
    await using server = await start(certificates.client);
    await using rig = await startRig({ type, url: server.urlOf("postgres"), tls: { ca: certificates.ca } });
    await rig.send({ seq: 1 });
    assert.match((await rig.becomes("waiting")).lastError, /altnames|not valid for name|does not match/i);
  });
}
