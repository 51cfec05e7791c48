// The clients that people use: curl, mosquitto_pub and paho-mqtt.
import { execFile, spawnSync } from "node:child_process";
import { join } from "node:path";
import { installDebian, provide, root, skipWithout } from "./programs.ts";

const curlProgram = provide({ program: "curl", debian: ["curl"], conda: ["curl"] });
const publisher = provide({ program: "mosquitto_pub", debian: ["mosquitto-clients"], conda: ["mosquitto"] });
const subscriber = provide({ program: "mosquitto_sub", debian: ["mosquitto-clients"], conda: ["mosquitto"] });

function pythonWithPaho() {
  const hasPaho = (python: string) => spawnSync(python, ["-c", "import paho.mqtt.client"]).status === 0;
  const found = () => ["/usr/bin/python3", "python3"].find(hasPaho);
  if (found() || (installDebian(["python3-paho-mqtt"]) && found())) return found();
  const fromConda = provide({ program: "python3.12", conda: ["python=3.12", "paho-mqtt"] });
  return fromConda && hasPaho(fromConda) ? fromConda : undefined;
}
const python = pythonWithPaho();

/** A test's `skip` option. */
export const withoutClients = skipWithout("curl, mosquitto_pub and paho-mqtt", curlProgram && publisher && python);

function run(program: string, args: string[]): Promise<{ code: number; output: string }> {
  return new Promise((resolve) => {
    execFile(program, args, { timeout: 30_000 }, (error, stdout, stderr) =>
      resolve({ code: error ? Number(error.code ?? -1) : 0, output: (stdout + stderr).trim() }),
    );
  });
}

/** The status is 0 if there was no answer. */
export async function curl(url: string, ...args: string[]) {
  const { output } = await run(curlProgram, ["-qs", "--noproxy", "*", "-w", "%{http_code}", ...args, url]);
  return { status: Number(output.slice(-3)), body: output.slice(0, -3) };
}

export const mosquittoPub = (port: number, ...args: string[]) =>
  run(publisher, ["-h", "127.0.0.1", "-p", String(port), "-q", "1", ...args]);

export const mosquittoSub = (port: number, ...args: string[]) =>
  run(subscriber, ["-h", "127.0.0.1", "-p", String(port), ...args]);

/** Sends itself one message, and gives the QoS and the text that came back. */
export async function pahoEcho(settings: object) {
  return (await run(python, [join(root, "test/support/paho_echo.py"), JSON.stringify(settings)])).output;
}

/** Publishes one message at QoS 1. Gives "acknowledged", or "refused" and the CONNACK's code. */
export async function pahoPublish(settings: object) {
  return (await run(python, [join(root, "test/support/paho_publish.py"), JSON.stringify(settings)])).output;
}
