import { BoundedCache } from "../../base/cache.ts";
import {
  type Destination,
  type Outcome,
  type Sink,
  type SinkContext,
  type SubBatch,
  WRITTEN,
} from "../../contracts/sink.ts";
import { listOr, objectOr } from "../../protocols/http/client.ts";
import { chunksOf, Halt, jsonArray, type Piece, piecesOf, sendChunks, writeInTurn } from "../chunks.ts";
import { jsonText } from "../text.ts";
import { CkanApi } from "./api.ts";
import { cygnusCkanLayout } from "./cygnus.ts";
import { columnsLayout, type Fields, unstorable } from "./layout.ts";
import type { CkanSinkOptions } from "./options.ts";

/** The bytes are what nginx takes by default. */
const LIMITS = { count: 1000, bytes: 1_000_000 };

interface DatastoreTable {
  /** The resource's. */
  id: string;
  fields: Fields;
}

const failed = (reason: string) => new Halt({ kind: "failed", reason });
const fieldList = (fields: Fields) => [...fields].map(([id, type]) => ({ id, type }));

export function createCkanSink(options: CkanSinkOptions, context: SinkContext): Sink {
  const api = new CkanApi(options, context.baseFolder);
  const layout = (options.layout === "columns" ? columnsLayout : cygnusCkanLayout)(options);
  const tables = new BoundedCache<DatastoreTable>(20_000_000, 2000);
  /** CKAN adds a resource by rewriting its package, so two at once could lose one. */
  let opening: Promise<unknown> = Promise.resolve();
  let newResources = 0;

  async function createPackage({ organization, package: name }: Destination["names"], signal: AbortSignal) {
    const owner =
      (await api.find("organization_show", { id: organization, include_users: false }, signal)) ??
      (await api.call("organization_create", { name: organization }, signal));
    return await api.call("package_create", { name, owner_org: owner.id, private: options.private }, signal);
  }

  async function openTable({ names }: Destination, signal: AbortSignal): Promise<DatastoreTable> {
    const subject = `the resource "${names.resource}" of the package "${names.package}"`;
    let dataset = await api.find("package_show", { id: names.package }, signal);
    if (dataset?.state === "deleted") throw failed(`the package "${names.package}" is deleted: restore it or purge it`);
    const resource = listOr(dataset?.resources)
      .map(objectOr)
      .find(({ name }) => name === names.resource);
    const found =
      resource &&
      (await api.find("datastore_search", { resource_id: resource.id, limit: 0, include_total: false }, signal));
    if (resource && found) {
      const fields = listOr(found.fields)
        .map(objectOr)
        .filter(({ id }) => id !== "_id");
      return { id: String(resource.id), fields: new Map(fields.map(({ id, type }) => [String(id), String(type)])) };
    }
    if (!layout.fields) throw failed(`${subject} has no table, and this layout creates none`);
    if (newResources >= options.maxNewResources)
      throw failed(`${subject} is missing, and "maxNewResources" is ${options.maxNewResources}`);
    dataset ??= await createPackage(names, signal);
    const place = resource
      ? { resource_id: resource.id, force: true }
      : { resource: { package_id: dataset.id, name: names.resource } };
    const created = await api.call(
      "datastore_create",
      { ...place, fields: fieldList(layout.fields), primary_key: layout.primaryKey },
      signal,
    );
    newResources++;
    return { id: String(created.resource_id), fields: layout.fields };
  }

  function openInTurn(destination: Destination, signal: AbortSignal): Promise<DatastoreTable> {
    const opened = opening.then(() => openTable(destination, signal));
    opening = opened.catch(() => {});
    return opened;
  }

  async function write(
    { destination, events }: SubBatch,
    signal: AbortSignal,
    isLate: () => boolean,
  ): Promise<Outcome> {
    await unstorable.prepare(events);
    const { id, fields: known } = tables.get(destination.key) ?? (await openInTurn(destination, signal));
    // It is remembered again only if all goes well, since a failure may mean that someone changed it.
    tables.delete(destination.key);
    const fields = new Map(known);
    const pieces = piecesOf(events, (event) =>
      layout.recordsOf(event, fields).map((record) => ({ json: jsonText(Object.fromEntries(record), event) })),
    );
    const target = { resource_id: id, force: true };
    if (fields.size > known.size) {
      await api.call("datastore_create", { ...target, fields: fieldList(fields) }, signal);
    }
    const head = JSON.stringify({ ...target, method: layout.primaryKey ? "upsert" : "insert" }).slice(0, -1);
    async function send(chunk: Piece[]) {
      await api.call("datastore_upsert", jsonArray(chunk, `${head},"records":`, "}"), signal);
      return WRITTEN;
    }
    const outcome = await sendChunks(events.length, chunksOf(pieces, LIMITS), send, isLate);
    if (outcome.verdicts.every((verdict) => verdict === WRITTEN)) tables.set(destination.key, { id, fields });
    return outcome;
  }

  return {
    destination: layout.destination,
    write: (batches, signal) => writeInTurn(batches, options.timeout, (batch, isLate) => write(batch, signal, isLate)),
    async check(signal) {
      await api.checkToken(signal);
      const { extensions } = await api.call("status_show", {}, signal);
      if (Array.isArray(extensions) && !extensions.includes("datastore"))
        throw new Error('CKAN lacks the plugin "datastore"');
      return [];
    },
    close: async () => api.close(),
  };
}
