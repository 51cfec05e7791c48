// Modbus and OPC UA servers that others wrote: pymodbus and asyncua.
import { appendFileSync, existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort } from "./basics.ts";
import { provide, root, skipWithout } from "./programs.ts";
import { providePython } from "./python.ts";
import { FolderServer, ServerProcess } from "./server.ts";

const python = providePython("industrial", ["pymodbus==3.16.3", "pyserial==3.5", "asyncua==2.2.0"]);
const socat = provide({ program: "socat", debian: ["socat"], conda: ["socat"] });

/** A test's `skip` option. */
export const withoutPlc = skipWithout("pymodbus, asyncua and socat", python && socat);

class PythonServer extends FolderServer {
  url = "";
  protected args: string[] = [];

  file(name: string) {
    return join(this.folder.path, name);
  }

  start() {
    const [script, ...rest] = this.args;
    return this.server.start([python, join(root, "test/support", script), ...rest], () =>
      /^ready$/m.test(this.server.log),
    );
  }
}

export class TestModbus extends PythonServer {
  private readonly cable = new ServerProcess();

  static start(kind: "tcp" | "rtu+tcp" | "rtu") {
    const plc = new TestModbus();
    return plc.setUp(async () => {
      const place = kind === "rtu" ? plc.file("device") : String(await freePort());
      plc.url = kind === "rtu" ? `rtu://${plc.file("port")}?baud=19200&parity=even` : `${kind}://127.0.0.1:${place}`;
      plc.args = ["modbus_server.py", kind, place, plc.folder.path];
      await plc.start();
    });
  }

  override async start() {
    const ends = [this.file("port"), this.file("device")];
    if (this.url.startsWith("rtu:")) {
      await this.cable.start([socat, ...ends.map((end) => `pty,raw,echo=0,link=${end}`)], () => ends.every(existsSync));
    }
    await super.start();
  }

  /** A serial port goes away too, as when its adapter is unplugged. */
  override async kill() {
    await super.kill();
    await this.cable.stop();
  }

  delayNextReply(seconds: number) {
    writeFileSync(this.file("delay.new"), String(seconds));
    renameSync(this.file("delay.new"), this.file("delay"));
  }

  /** As `functionCode address count`. */
  requests() {
    return readFileSync(this.file("requests"), "utf8").trim().split("\n");
  }
}

export class TestOpcua extends PythonServer {
  static start({ isSecure = false } = {}) {
    const plc = new TestOpcua();
    return plc.setUp(async () => {
      const port = await freePort();
      plc.url = `opc.tcp://127.0.0.1:${port}`;
      plc.args = ["opcua_server.py", String(port), plc.folder.path, ...(isSecure ? ["secure"] : [])];
      writeFileSync(plc.file("writes"), "");
      await plc.start();
    });
  }

  write(name: string, value: number, time: string, quality = "Good") {
    appendFileSync(this.file("writes"), `${name} ${value} ${time} ${quality}\n`);
  }
}
