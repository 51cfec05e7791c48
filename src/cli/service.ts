import { dirname, resolve } from "node:path";
import { UsageError } from "../base/errors.ts";
import { replicaText } from "../base/replica.ts";
import { isCompiled } from "../base/threads.ts";
import { claimsOf, listenersOf } from "../config/cross-checks.ts";
import { type Config, loadConfig } from "../config/load.ts";
import { CONFIG_FLAG, parseCall, print } from "./command.ts";

export const help = `Usage: cygnet service --config FILE [--replica I/N] [--user NAME] [--binary PATH]

Prints a systemd unit that runs this configuration as an unprivileged user, by default "cygnet". The service can
write only to the folders that the configuration names. The unit's first lines say how to install it.

Example: cygnet service --config /etc/cygnet/cygnet.json | sudo tee /etc/systemd/system/cygnet.service`;

const USUAL_BINARY = "/usr/local/bin/cygnet";
const FIRST_UNPRIVILEGED_PORT = 1024;

// MemoryDenyWriteExecute is left out, since the runtime compiles code as it runs.
const HARDENING = `UMask=0077
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=read-only
ProtectProc=invisible
ProtectClock=yes
ProtectHostname=yes
ProtectControlGroups=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX AF_NETLINK
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
LockPersonality=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM`;

function quoted(path: string): string {
  if (/\p{Cc}/u.test(path))
    throw new UsageError(`a unit can't name ${JSON.stringify(path)}: it has a control character`);
  return `"${path.replace(/["\\]/g, "\\$&").replaceAll("%", "%%")}"`;
}

function writableFolders(config: Config): string[] {
  const folders = [dirname(config.channel.path), ...claimsOf(config).flatMap(({ folders = [] }) => folders)];
  return [...new Set(folders.map((folder) => resolve(config.baseFolder, folder)))];
}

/** A private /dev has no serial ports. The kinds are allowed as a whole, since a USB port may come after the start. */
function deviceRules(config: Config): string[] {
  const ports = claimsOf(config).flatMap(({ serialPort = [] }) => serialPort);
  if (ports.length === 0) return ["PrivateDevices=yes"];
  const allowed = ["char-tty*", ...ports.map(quoted)].map((device) => `DeviceAllow=${device} rw`);
  return ["SupplementaryGroups=dialout", "DevicePolicy=closed", ...allowed];
}

function unit(config: Config, file: string, user: string, binary: string): string {
  const hasLowPort = listenersOf(config).some(({ options }) => options.port < FIRST_UNPRIVILEGED_PORT);
  const capabilities = hasLowPort ? "CAP_NET_BIND_SERVICE" : "";
  const { replica } = config;
  const name = replica.count > 1 ? `cygnet-${replica.number}` : "cygnet";
  const share = replica.count > 1 ? ["--replica", replicaText(replica)] : [];
  const start = [binary, "run", "--config", file, ...share].map((word) => quoted(word).replaceAll("$", () => "$$"));
  return `# 1. Make the user: useradd --system --no-create-home ${user}
# 2. Make each folder under ReadWritePaths, and give it to that user.
# 3. Put the variables that the configuration reads into /etc/default/cygnet.
# 4. Save this as /etc/systemd/system/${name}.service, and run: systemctl enable --now ${name}
[Unit]
Description=cygnet edge gateway
# It must come up without a link, so it does not wait for network-online.target.
After=network.target
StartLimitIntervalSec=0

[Service]
User=${user}
EnvironmentFile=-/etc/default/cygnet
# These would make the runtime inside the binary run other code.
UnsetEnvironment=BUN_OPTIONS BUN_BE_BUN
ExecStart=${start.join(" ")}
ExecReload=/bin/kill -HUP $MAINPID
Restart=always
RestartSec=2
LimitNOFILE=65536
${writableFolders(config)
  .map((folder) => `ReadWritePaths=${quoted(folder)}`)
  .join("\n")}
CapabilityBoundingSet=${capabilities}
AmbientCapabilities=${capabilities}
${deviceRules(config).join("\n")}
${HARDENING}

[Install]
WantedBy=multi-user.target`;
}

export async function run(args: string[]): Promise<number> {
  const flags = { ...CONFIG_FLAG, user: { type: "string", default: "cygnet" }, binary: { type: "string" } } as const;
  const { config: path, user, binary = isCompiled ? process.execPath : USUAL_BINARY } = parseCall(args, flags).values;
  if (!/^[a-z_][\w-]*$/i.test(user)) throw new UsageError(`"${user}" is no user name: use letters, digits, _ and -`);
  const config = loadConfig(path);
  if (config.file === undefined) throw new UsageError('a service needs a configuration file: "cygnet init" writes one');
  print(unit(config, config.file, user, resolve(binary)));
  return 0;
}
