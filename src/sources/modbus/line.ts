// What carries a Modbus client's bytes: a TCP connection here, or a serial port in serial.ts.
import { connect } from "node:net";
import { errorCode, errorText } from "../../base/errors.ts";

export interface Line {
  /** How long one byte takes on it. */
  readonly byteMs: number;
  write(frame: Buffer): void;
  close(): void;
}

export interface LineListener {
  onBytes(bytes: Buffer): void;
  onEnd(error: Error): void;
}

export class LineClosed extends Error {
  override message = "the device closed the connection";
}

/** Keeps a firewall from forgetting the connection between rare polls. */
const KEEP_ALIVE_MS = 30_000;

const CAUSES: Record<string, string> = {
  ECONNREFUSED: "the connection was refused",
  EHOSTUNREACH: "there is no route to it",
  ENOTFOUND: "its name is not known",
};

export function openTcp(host: string, port: number, listener: LineListener, signal: AbortSignal): Promise<Line> {
  return new Promise((resolve, reject) => {
    const socket = connect({ host, port });
    const fail = (error: unknown) => {
      socket.destroy();
      reject(new Error(`cannot connect to ${host}:${port}: ${CAUSES[errorCode(error) ?? ""] ?? errorText(error)}`));
    };
    signal.addEventListener("abort", () => fail(signal.reason));
    socket.on("error", fail).once("connect", () => {
      socket.setNoDelay(true);
      socket.setKeepAlive(true, KEEP_ALIVE_MS);
      socket.on("data", listener.onBytes).on("close", () => listener.onEnd(new LineClosed()));
      resolve({ byteMs: 0, write: (frame) => void socket.write(frame), close: () => void socket.destroy() });
    });
  });
}
