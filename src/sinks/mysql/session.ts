import { connect, type Socket } from "node:net";
import mysql, { type Connection, type ConnectionOptions, type RowDataPacket } from "mysql2/promise";
import { errorText } from "../../base/errors.ts";
import { currentMeter } from "../../base/meter.ts";
import type { Stream } from "../../contracts/sink.ts";
import { type Column, lockWaitMs, type Mark, type Session, type Step, type TableName } from "../sql/dialect.ts";
import type { Question } from "../sql/query/flavour.ts";
import { insertLiterals, marksOf, quotedTable, streamLiterals } from "../sql/statements.ts";
import { columnType, mysqlDialect as dialect, PACKET_TOO_LARGE, ROW_KEY } from "./dialect.ts";

export interface SessionSettings {
  config(): Promise<ConnectionOptions & { host: string; port: number }>;
  readonly progressTable: TableName | undefined;
  readonly timeoutMs: number;
}

const LARGEST_PACKET_BYTES = 8_000_000;
const PACKET_OVERHEAD_BYTES = 1024;
const AT_REST = "SET wait_timeout = 600";

const waitForLocks = (seconds: number) => `SET innodb_lock_wait_timeout = ${seconds}, lock_wait_timeout = ${seconds}`;

const secondsOf = (ms: number) => Math.min(Math.ceil(ms / 1000), 31_536_000);

/** The driver's own advice names options that the sink does not have. */
function explainLogin(error: unknown): never {
  if (!errorText(error).includes("allowPublicKeyRetrieval")) throw error;
  throw new Error(
    'the server checks this password only over TLS: set "tls", or on a network that you trust "allowPublicKeyRetrieval"',
  );
}

export class MysqlSession implements Session {
  isOpen = true;
  isImpatient = false;
  private lockSeconds = 0;
  private socket: Socket | undefined;
  private connection: Connection | undefined;
  private mostBytes = 0;
  private isMariadb = false;
  private readLimitMs: number | undefined;

  constructor(private readonly settings: SessionSettings) {}

  async connect(): Promise<void> {
    const config = await this.settings.config();
    if (!this.isOpen) return;
    const lose = () => {
      this.isOpen = false;
    };
    // Our own socket, since the driver can't drop one that is still connecting, or whose peer is silent.
    const address = config.socketPath ? { path: config.socketPath } : { host: config.host, port: config.port };
    this.socket = connect(address).setNoDelay(true).on("error", lose).on("close", lose);
    currentMeter()?.watch(this.socket);
    this.connection = await mysql
      .createConnection({
        ...config,
        stream: this.socket,
        charset: "utf8mb4",
        multipleStatements: true,
        jsonStrings: true,
        connectTimeout: 0,
        flags: ["-LOCAL_FILES"],
      })
      .catch(explainLogin);
    this.connection.on("error", lose);
    // With TLS, the driver has by now put another socket on top of ours.
    const { stream } = (this.connection as unknown as { connection: { stream: Socket } }).connection;
    currentMeter()?.watch(stream, this.socket);
    this.lockSeconds = secondsOf(lockWaitMs(this.settings.timeoutMs));
    // The mode makes the server refuse a value that it would cut, and read backslashes as our literals mean them.
    const results = await this.query([
      `SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', time_zone = '+00:00', autocommit = 1`,
      waitForLocks(this.lockSeconds),
      "SET NAMES utf8mb4",
      AT_REST,
      "SELECT @@max_allowed_packet AS bytes, @@version AS version",
    ]);
    this.mostBytes = Number(results.at(-1)?.[0]?.bytes) - PACKET_OVERHEAD_BYTES;
    this.isMariadb = /mariadb/i.test(results.at(-1)?.[0]?.version);
  }

  private get connected(): Connection {
    if (!this.connection || !this.isOpen) throw new Error("the connection was lost");
    return this.connection;
  }

  /** One round trip. Gives a result for each statement. */
  private async query(statements: readonly string[]): Promise<RowDataPacket[][]> {
    const [results] = await this.connected.query(statements.join(";"));
    return (statements.length === 1 ? [results] : results) as RowDataPacket[][];
  }

  async describe(tables: readonly TableName[]): Promise<(Column[] | undefined)[]> {
    const select = ({ schema, table }: TableName) =>
      `SELECT column_name AS name, column_type AS type, collation_name AS collated, extra AS more
       FROM information_schema.columns
       WHERE table_schema = ${dialect.literal(schema ?? null)} AND table_name = ${dialect.literal(table)}`;
    const columnOf = ({ name, type, collated, more }: RowDataPacket): Column => ({
      name: String(name),
      type:
        /(VIRTUAL|STORED) GENERATED/.test(more) || name === ROW_KEY
          ? { kind: "computed" }
          : columnType(String(type), String(collated)),
    });
    const results = await this.query(tables.map(select));
    return results.map((rows) => (rows.length > 0 ? rows.map(columnOf) : undefined));
  }

  async execute(statements: readonly string[]): Promise<void> {
    await this.query([...this.patience(this.isImpatient), ...statements]);
  }

  /** Only MariaDB can wait for less than a second. */
  private patience(isImpatient: boolean): string[] {
    const seconds = isImpatient && this.isMariadb ? 0 : secondsOf(lockWaitMs(this.settings.timeoutMs));
    const change = seconds === this.lockSeconds ? [] : [waitForLocks(seconds)];
    this.lockSeconds = seconds;
    return change;
  }

  async select(statements: readonly string[]): Promise<unknown[][][]> {
    const results = await this.queryInPackets(statements);
    return results.map((rows) => rows.map((row) => Object.values(row)));
  }

  private get marks(): string {
    if (!this.settings.progressTable) throw new Error("a sink without a progress table has no marks");
    return quotedTable(dialect, this.settings.progressTable);
  }

  private raise(marks: readonly Mark[]): string {
    const rows = marks.map(
      ({ stream, sequence }) => `(${streamLiterals(dialect, stream)}, ${sequence}, utc_timestamp())`,
    );
    return `INSERT INTO ${this.marks} (epoch, sink, destination, sequence, updated_at) VALUES ${rows}
      ON DUPLICATE KEY UPDATE sequence = greatest(sequence, VALUES(sequence)), updated_at = utc_timestamp()`;
  }

  async begin(streams: readonly Stream[]): Promise<number[]> {
    // Behind a dead link, the server thus ends the transaction and frees its locks about when we give up.
    const statements = [
      ...this.patience(false),
      `SET wait_timeout = ${secondsOf(this.settings.timeoutMs)}`,
      "START TRANSACTION",
    ];
    if (streams.length === 0) return await this.query(statements).then(() => []);
    // The insert takes the locks. The snapshot starts only with the read, so that sees what was committed before.
    const keys = streams.map((stream) => `(${streamLiterals(dialect, stream)})`);
    const epochs = [...new Set(streams.map(({ epoch }) => dialect.literal(epoch)))];
    const results = await this.query([
      ...statements,
      this.raise(streams.map((stream) => ({ stream, sequence: 0 }))),
      `SELECT epoch, sink, destination, sequence FROM ${this.marks}
       WHERE epoch IN (${epochs}) AND (epoch, sink, destination) IN (${keys})`,
    ]);
    return marksOf(streams, results.at(-1) ?? []);
  }

  async commit(steps: readonly Step[], marks: readonly Mark[]): Promise<void> {
    const statements = steps.flatMap((step) => {
      if (typeof step === "string") return step;
      // This spares the copies of a huge row that would only be refused.
      if (step.rows.length === 1)
        this.checkSize(step.rows.flat().reduce((sum: number, cell) => sum + String(cell).length, 0));
      return insertLiterals(dialect, step);
    });
    if (marks.length > 0) statements.push(this.raise(marks));
    await this.queryInPackets([...this.patience(this.isImpatient), ...statements, "COMMIT", AT_REST]);
  }

  /** The server's answer to too large a packet is to hang up, which would look like an outage for ever. */
  private checkSize(bytes: number): void {
    if (bytes <= this.mostBytes) return;
    const message = `a statement of at least ${bytes} bytes is more than the server's max_allowed_packet allows`;
    throw Object.assign(new Error(message), { errno: PACKET_TOO_LARGE });
  }

  private async queryInPackets(statements: readonly string[]): Promise<RowDataPacket[][]> {
    const results: RowDataPacket[][][] = [];
    let packet: string[] = [];
    let packetBytes = 0;
    for (const statement of statements) {
      const bytes = Buffer.byteLength(statement) + 1;
      this.checkSize(bytes);
      if (packet.length > 0 && packetBytes + bytes > Math.min(this.mostBytes, LARGEST_PACKET_BYTES)) {
        results.push(await this.query(packet));
        [packet, packetBytes] = [[], 0];
      }
      packet.push(statement);
      packetBytes += bytes;
    }
    return [...results, await this.query(packet)].flat();
  }

  async rollback(): Promise<void> {
    await this.query(["ROLLBACK", AT_REST]);
  }

  async settledMark(stream: Stream): Promise<number> {
    const [mark = 0] = await this.begin([stream]);
    await this.rollback();
    return mark;
  }

  async read({ sql, values, timeoutMs }: Question): Promise<unknown[][]> {
    if (timeoutMs !== this.readLimitMs) {
      const limit = this.isMariadb ? `max_statement_time = ${timeoutMs / 1000}` : `max_execution_time = ${timeoutMs}`;
      await this.query(["SET SESSION TRANSACTION READ ONLY", `SET ${limit}`]);
      this.readLimitMs = timeoutMs;
    }
    const exactly = { rowsAsArray: true, dateStrings: true, supportBigNumbers: true, bigNumberStrings: true };
    const [rows] = await this.connected.execute({ sql, ...exactly }, [...values]);
    return rows as unknown[][];
  }

  destroy(): void {
    // The farewell spares the server's log a complaint. Nothing waits for it to arrive.
    if (this.isOpen) this.connection?.end().catch(() => {});
    this.isOpen = false;
    this.socket?.destroy();
  }
}
