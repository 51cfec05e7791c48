import assert from "node:assert/strict";
import { hostname } from "node:os";
import { isAbsolute } from "node:path";
import { test } from "node:test";
import { FILE_SINK, load, mistakeOf } from "./support.ts";

const sinks = { out: FILE_SINK };
const refusal = (config, env?, files?) => mistakeOf(() => load(config, env, files));
const postgres = (options) => ({ sinks: { db: { type: "postgres", url: "postgres://db/x", ...options } } });

test("a configuration has only the sources and sinks that it lists, and defaults for the rest", () => {
  const config = load("{ // nothing yet\n}");
  assert.deepEqual([config.sources, config.sinks, config.gatewayId], [{}, {}, hostname()]);
  assert.deepEqual([config.admin.host, config.admin.port, config.log.level], ["127.0.0.1", 5080, "info"]);
  assert.ok(isAbsolute(config.channel.path) && config.channel.path === `${config.baseFolder}/data/channel.db`);
});

test("a file reads the same however an editor saved it", () => {
  const text = '{\r\n  "gatewayId": "León", /* c */\r\n}\r\n';
  const utf16 = Buffer.from(`\ufeff${text}`, "utf16le");
  const savings = [
    text,
    `\ufeff${text}`,
    utf16,
    utf16.subarray(2),
    Buffer.from(utf16).swap16(),
    Buffer.from(text, "latin1"),
  ];
  for (const saved of savings) assert.equal(load(saved).gatewayId, "León");
  assert.match(refusal('{\r\r"log": 1}'), /^cygnet.json:3: "log"/);
});

test("each mistake names its file, its line, its key and what would be right", () => {
  const message = refusal(`{
    "gatewayID": "a",
    "channel": { "maxBytes": "lots", "whenFull": "blok" },
    "sources": {
      "web": { "type": "http", "port": "80", "hots": "x", "zzz": 1 },
      "bus": { "type": "mqtt-lisener" },
      "up": { "type": "mqtt-client" }
    },
    "sinks": { "db": { "type": "postgres", "urll": "postgres://db/x", "retry": { "intervals": ["1s", "soon"] } } }
  }`);
  const wanted = [
    /^cygnet.json:2: "gatewayID": unknown key: did you mean "gatewayId"\?$/,
    /^cygnet.json:3: "channel.maxBytes": expected a size such as .*, found "lots"$/,
    /^cygnet.json:3: "channel.whenFull": expected "block" or "drop-oldest", found "blok"; did you mean "block"\?$/,
    /^cygnet.json:5: "sources.web.hots": unknown key: did you mean "host"\?$/,
    /^cygnet.json:5: "sources.web.zzz": unknown key: the keys here are "type", "host"/,
    /^cygnet.json:5: "sources.web.port": expected a whole number from 0 to 65535, found "80"$/,
    /^cygnet.json:6: "sources.bus.type": expected "edges" or "http" or .*did you mean "mqtt-listener"\?$/,
    /^cygnet.json:7: "sources.up.url": this key is missing/,
    /^cygnet.json:9: "sinks.db.urll": unknown key: did you mean "url"\?$/,
    /^cygnet.json:9: "sinks.db.retry.intervals\[1\]": expected a duration such as .*, found "soon"$/,
  ];
  assert.equal(message.split("\n").length, wanted.length, message);
  for (const [index, line] of message.split("\n").entries()) assert.match(line, wanted[index]);
});

test("what a JSON reader would pass over in silence is a mistake", () => {
  assert.match(refusal('{ "log": {},\n"log": {} }'), /^cygnet.json:2: "log": this key is already on line 1/);
  assert.match(refusal({ sinks: [FILE_SINK] }), /"sinks": expected an object in \{ \}, found a list$/);
  assert.match(refusal("[]"), /^cygnet.json:1: expected an object/);
  assert.match(refusal({ sinks: { constructor: FILE_SINK } }), /"sinks.constructor": this name is reserved/);
  assert.match(refusal('{ "__proto__": {} }'), /"__proto__": unknown key/);
  assert.match(refusal({ sinks: { "a/b": FILE_SINK } }), /"sinks.a\/b": expected up to 64 letters/);
});

test("broken JSON is reported with its line and cause", () => {
  assert.match(refusal('{\n"log": {}\n"admin": {} }'), /^cygnet.json:3: not valid JSON at column 1: expected a comma/);
  assert.match(refusal('{\n"gatewayId": "C:\\data" }'), /^cygnet.json:2: .*backslash in a string must be doubled/);
  assert.match(refusal("{\n'log': {} }"), /^cygnet.json:2: .*straight double quotes/);
  assert.match(refusal("// soon\n"), /^cygnet.json:1: the file is empty/);
  assert.match(refusal("[".repeat(100_000)), /^cygnet.json:1: .*nested too deeply/);
});

test("references are filled in from the environment and from files", () => {
  const env = { SITE: "north", EMPTY: "", NESTED: "${SITE}" };
  const idOf = (gatewayId) => load({ gatewayId }, env, { "id.txt": "from-file\r\n" }).gatewayId;
  assert.equal(idOf("${SITE}-${UNSET:-7}-${EMPTY:-8}${EMPTY}"), "north-7-8");
  assert.equal(idOf("${file:id.txt}"), "from-file");
  assert.equal(idOf("${NESTED} $${SITE} $5"), "${SITE} ${SITE} $5");
  assert.match(
    refusal({ gatewayId: "${UNSET}" }),
    /^cygnet.json:2: "gatewayId": .* UNSET is not set: .*\$\{UNSET:-value\}$/,
  );
  assert.match(refusal({ gatewayId: "${file:none}" }), /cannot read none: there is no such file/);
  assert.match(refusal({ gatewayId: "${SITE" }, env), /expected \$\{NAME\}/);
});

test("a reference that is the whole value takes the option's type", () => {
  const env = { N: "1234", NO: "false", LIST: '["1s", "2m"]', USERS: '{"ann": "pw"}' };
  const sink = postgres({ password: "${N}", user: "${NO}", progressTable: "${NO}", retry: { intervals: "${LIST}" } });
  const config = load({ ...sink, admin: { port: "${N}", users: "${USERS}", allowAnonymous: "${YES:-true}" } }, env);
  const { password, user, progressTable, retry } = config.sinks.db;
  assert.deepEqual([password, user, progressTable, retry.intervals], ["1234", "false", false, [1000, 120_000]]);
  assert.deepEqual([config.admin.port, config.admin.users, config.admin.allowAnonymous], [1234, { ann: "pw" }, true]);
});

test("no mistake shows a secret", () => {
  const env = { SECRET: "hunter2" };
  const messages = [
    refusal(postgres({ url: "postgress://me:hunter2@db/x" })),
    refusal(postgres({ workers: "${SECRET}" }), env),
    refusal(postgres({ pasword: "hunter2" })),
    refusal({ admin: { users: "hunter2", token: ["hunter2"] } }),
    refusal({ sinks: { db: "postgres://me:hunter2@db/x" } }),
    refusal('{ "admin": { "token": hunter2 } }'),
  ];
  for (const message of messages) assert.doesNotMatch(message, /hunter2/);
  assert.match(messages[1], /expected a whole number from 1 to 64, which \$\{SECRET\} does not give/);
});

test("redact hides every password, token and secret header, and leaves other text", () => {
  const headers = { Authorization: "Bearer b34r3r", "X-Api-Key": "k3y-k3y", "Content-Type": "text/json" };
  const { redact } = load({
    admin: { token: "t0k3n-admin", users: { ann: "pw" } },
    sources: { users: { type: "http", users: { bob: 'say "hi"' } } },
    sinks: {
      db: { type: "postgres", url: "postgres://me:p%40ss-w0rd@db/x" },
      hook: { type: "http", url: "https://example.org/in?site=7&access_token=qu3ry", headers },
    },
  });
  for (const secret of [
    "t0k3n-admin",
    "pw",
    'say "hi"',
    'say \\"hi\\"',
    "p%40ss-w0rd",
    "p@ss-w0rd",
    "b34r3r",
    "k3y-k3y",
    "qu3ry",
  ]) {
    assert.equal(redact(`it said ${secret}.`), "it said ***.");
  }
  assert.equal(redact("mqtt://u:unknown@host"), "mqtt://u:***@host");
  const plain = "ann sends text/json upward over http to site 7 at 127.0.0.1";
  assert.equal(redact(plain), plain);
});

test("a listener that others can reach needs credentials, or the word that it is open", () => {
  const open = { type: "http", host: "0.0.0.0" };
  assert.match(refusal({ sources: { web: open }, sinks }), /:5: "sources.web.host": .*"allowAnonymous": true/);
  assert.match(refusal({ admin: { host: "::" } }), /"admin.host"/);
  for (const closing of [{ token: "t" }, { users: { a: "b" } }, { allowAnonymous: true }, { host: "127.0.0.2" }]) {
    assert.ok(load({ sources: { web: { ...open, ...closing } }, sinks }).sources.web);
  }
});

test("two listeners can't share a port", () => {
  const twice = (a, b) => ({ sources: { a: { type: "http", ...a }, b: { type: "mqtt-listener", ...b } }, sinks });
  assert.match(
    refusal(twice({}, { port: 5050, host: "localhost" })),
    /"sources.b.port": "sources.a" listens on port 5050/,
  );
  assert.match(refusal(twice({ port: 5080, host: "0.0.0.0", token: "t" }, {})), /"sources.a.port": "admin" listens/);
  assert.ok(load(twice({ port: 0 }, { port: 0 })));
  assert.ok(load(twice({}, { port: 5050, host: "127.0.0.2" })));
});

test("two components can't share a folder, a broker session or the channel's file", () => {
  const twice = (source) => ({ sources: { a: source, b: source }, sinks });
  assert.match(refusal(twice({ type: "spool", path: "in" })), /"sources.b.path": "sources.a.path" has the same path/);
  assert.match(refusal({ sinks: { a: FILE_SINK, b: FILE_SINK } }), /"sinks.b.path": "sinks.a.path"/);
  assert.match(refusal(twice({ type: "mqtt-client", url: "mqtt://b", clientId: "c" })), /"sources.b.clientId"/);
  assert.match(
    refusal({ sinks: { s: { type: "libsql", url: "file:./data/channel.db" } } }),
    /"sinks.s.url": "channel.path"/,
  );
});

test("sources whose events could reach no sink are refused", () => {
  const sources = { web: { type: "http" } };
  const aside = { ...FILE_SINK, path: "aside", routedOnly: true };
  assert.match(refusal({ sources }), /"sinks": with no sink, messages would be acknowledged and kept nowhere/);
  assert.match(refusal({ sources, sinks: { aside } }), /"sinks.aside.routedOnly": no rule has "to": \["aside"\]/);
  assert.match(load({ sources, sinks: { ...sinks, aside } }).warnings.join(), /"sinks.aside.routedOnly"/);
});
