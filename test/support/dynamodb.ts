// dynalite, a DynamoDB that keeps its tables in memory and checks no signature.
import { join } from "node:path";
import { freePort, isListening } from "./basics.ts";
import { root } from "./programs.ts";
import { ServerProcess } from "./server.ts";

/** Call `remove` when done. */
export async function startDynalite() {
  const [port, server] = [await freePort(), new ServerProcess()];
  const flags = ["--host", "127.0.0.1", "--port", String(port), "--createTableMs", "20"];
  await server.start(["node", join(root, "node_modules/dynalite/cli.js"), ...flags], () => isListening(port));

  async function call(action: string, input: object) {
    const headers = {
      "content-type": "application/x-amz-json-1.0",
      "x-amz-target": `DynamoDB_20120810.${action}`,
      "x-amz-date": "20260101T000000Z",
      authorization: "AWS4-HMAC-SHA256 Credential=a, SignedHeaders=host, Signature=a",
    };
    const response = await fetch(`http://127.0.0.1:${port}/`, { method: "POST", headers, body: JSON.stringify(input) });
    if (!response.ok) throw new Error(`${action}: ${await response.text()}`);
    return await response.json();
  }

  async function scan(TableName: string, ExclusiveStartKey?: object) {
    const { Items, LastEvaluatedKey } = await call("Scan", { TableName, ExclusiveStartKey });
    return LastEvaluatedKey ? [...Items, ...(await scan(TableName, LastEvaluatedKey))] : Items;
  }

  return { port, call, scan, remove: () => server.stop("SIGKILL") };
}
