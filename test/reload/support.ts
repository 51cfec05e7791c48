import assert from "node:assert/strict";
import type { TestGateway } from "../support/gateway.ts";

export async function tryReload(gateway: TestGateway, headers = {}) {
  const response = await gateway.admin("/v1/reload", { method: "POST", headers });
  return { status: response.status, ...(await response.json()) };
}

/** Writes the configuration, and gives the reply to a reload that must succeed. */
export async function reloadWith(gateway: TestGateway, config: object) {
  gateway.configure(config);
  const reply = await tryReload(gateway);
  assert.equal(reply.status, 200, reply.error);
  return reply;
}

export async function post(port: number, n: number, headers = {}) {
  const request = { method: "POST", body: JSON.stringify({ n }), headers };
  const response = await fetch(`http://127.0.0.1:${port}/ingest/web/w`, request);
  await response.text();
  return response.status;
}
