import { type Clock, systemClock } from "./clock.ts";

export const LOG_LEVELS = ["debug", "info", "warn", "error", "off"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];
export const LOG_FORMATS = ["text", "json"] as const;

/** Above `debug`, log changes of state and never a line for each message. */
export interface Log {
  debug(text: string): void;
  info(text: string): void;
  warn(text: string): void;
  error(text: string): void;
  /**
   * A warning that senders can cause at will. Each `kind` is written once a minute, with a count of those left out.
   * Tells whether this one was written.
   */
  warnRarely(kind: string, text: string): boolean;
  child(subject: string): Log;
}

export interface LogSettings {
  /** Read at each line, so it can be changed while running. */
  level: LogLevel;
  format?: (typeof LOG_FORMATS)[number];
  redact?(text: string): string;
  write?(line: string): void;
  clock?: Clock;
}

const REPEAT_INTERVAL_MS = 60_000;

/** Keeps a device's text from forging lines or driving the terminal. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function createLog(settings: LogSettings, subject = ""): Log {
  const { clock = systemClock, write = (line) => process.stderr.write(line) } = settings;
  const repeats = new Map<string, { writtenAtMs: number; leftOut: number }>();

  function emit(level: LogLevel, text: string): void {
    if (LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(settings.level)) return;
    const time = new Date(clock.wallMs()).toISOString();
    const message = settings.redact?.(text) ?? text;
    const line =
      settings.format === "json"
        ? JSON.stringify({ time, level, subject: subject || undefined, message })
        : `${time} ${level.padEnd(5)} ${subject && `${subject}: `}${message}`;
    write(`${printable(line)}\n`);
  }

  return {
    debug: (text) => emit("debug", text),
    info: (text) => emit("info", text),
    warn: (text) => emit("warn", text),
    error: (text) => emit("error", text),
    warnRarely(kind, text) {
      const last = repeats.get(kind);
      if (last && clock.monotonicMs() - last.writtenAtMs < REPEAT_INTERVAL_MS) {
        last.leftOut++;
        emit("debug", text);
        return false;
      }
      repeats.set(kind, { writtenAtMs: clock.monotonicMs(), leftOut: 0 });
      emit("warn", last?.leftOut ? `${text} (and ${last.leftOut} like it since the last report)` : text);
      return true;
    },
    child: (name) => createLog(settings, name),
  };
}
