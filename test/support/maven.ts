// Java, and libraries from Maven Central, for servers that come as jars.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { cacheFolder, installing, provide } from "./programs.ts";

/** Gives the `java` program and the class path of `group:artifact:version` with all that it needs, if they can be had. */
export function provideJars(...coordinates: string[]) {
  const java = provide({ program: "java", debian: ["default-jre-headless"], conda: ["openjdk"] });
  if (!java) return undefined;
  const folder = join(cacheFolder, "maven", coordinates[0].replace(/[^\w.-]/g, "_"));
  installing(() => existsSync(folder) || download(java, coordinates, folder));
  return existsSync(folder) ? { java, classPath: join(folder, "jars", "*") } : undefined;
}

function download(java: string, coordinates: string[], folder: string) {
  const maven = provide({ program: "mvn", debian: ["maven"], conda: ["maven"] });
  if (!maven) return;
  const unfinished = `${folder}.${process.pid}`;
  mkdirSync(unfinished, { recursive: true });
  const xml = (coordinate: string) =>
    coordinate.replace(/(.*):(.*):(.*)/, "<groupId>$1</groupId><artifactId>$2</artifactId><version>$3</version>");
  const needs = coordinates.map((coordinate) => `<dependency>${xml(coordinate)}</dependency>`).join("");
  const project = `<modelVersion>4.0.0</modelVersion>${xml("cygnet:tests:1")}<dependencies>${needs}</dependencies>`;
  writeFileSync(join(unfinished, "pom.xml"), `<project>${project}</project>`);
  const { status } = spawnSync(maven, ["-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=jars"], {
    cwd: unfinished,
    env: { ...process.env, PATH: `${dirname(java)}:${process.env.PATH}` },
    stdio: ["ignore", "inherit", "inherit"],
    timeout: 900_000,
  });
  if (status === 0 && !existsSync(folder)) renameSync(unfinished, folder);
  rmSync(unfinished, { recursive: true, force: true });
}
