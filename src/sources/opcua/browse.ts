// Lists a server's nodes, for someone who is looking for the ones to configure.
import { AttributeIds, BrowseDirection, browseAll, DataType, NodeClass, ResultMask } from "node-opcua-client";
import { UsageError } from "../../base/errors.ts";
import type { Findings } from "../../contracts/polling.ts";
import type { Connection } from "./connection.ts";
import { isNodeId, NODE_ID_FORMS } from "./options.ts";
import { plainValue } from "./values.ts";

const OBJECTS_FOLDER = "i=85";
/** Hundreds of nodes about the server itself. */
const SERVER_OBJECT = "ns=0;i=2253";
const MOST_NODES = 2000;

async function childrenOf(connection: Connection, nodeId: string) {
  const { statusCode, references } = await connection.call((session) =>
    browseAll(session, {
      nodeId,
      browseDirection: BrowseDirection.Forward,
      referenceTypeId: "HierarchicalReferences",
      includeSubtypes: true,
      nodeClassMask: NodeClass.Object | NodeClass.Variable,
      resultMask: ResultMask.BrowseName | ResultMask.NodeClass,
    }),
  );
  return { statusCode, children: references ?? [] };
}

async function describeVariable(connection: Connection, nodeId: string) {
  const { statusCode, value } = await connection.call((session) =>
    session.read({ nodeId, attributeId: AttributeIds.Value }),
  );
  const shown = statusCode.isGood() ? (plainValue(value) ?? null) : statusCode.name;
  return { type: DataType[value.dataType], value: shown };
}

/** Nearest first, so that a list which is cut short still shows where to go on. */
export async function browse(connection: Connection, start = OBJECTS_FOLDER): Promise<Findings> {
  const top = isNodeId(start) && (await connection.resolve(start));
  if (!top) throw new UsageError(`cannot browse "${start}": expected ${NODE_ID_FORMS}`);
  const rows: Findings = [];
  const paths = new Map([[top, ""]]);
  for (const [parent, parentPath] of paths) {
    const { statusCode, children } = await childrenOf(connection, parent);
    if (parent === top && !statusCode.isGood()) throw new Error(`cannot browse "${start}": ${statusCode.name}`);
    for (const { nodeId, browseName, nodeClass } of children) {
      const [node, path] = [nodeId.toString(), `${parentPath}/${browseName.name}`];
      if (paths.has(node) || node === SERVER_OBJECT) continue;
      if (rows.length === MOST_NODES) return [...rows, { path: "and more: give --browse one of these nodes" }];
      paths.set(node, path);
      rows.push({ path, node, ...(nodeClass === NodeClass.Variable && (await describeVariable(connection, node))) });
    }
  }
  return rows.sort((a, b) => String(a.path).localeCompare(String(b.path)));
}
