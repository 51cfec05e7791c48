// A fake context broker, written from the specifications of NGSI-v2 and NGSI-LD. It keeps every update that it takes.
import { replyJson } from "../sinks/front.ts";
import { startWebServer } from "../sinks/web-server.ts";

const FORBIDDEN = /[<>"'=;()]/;
const isV2Name = (name: string) => /^[!-~]{1,256}$/.test(name) && !FORBIDDEN.test(name) && !/[&?/#]/.test(name);

/** The reason for a 400, if there is one. */
function v2Problem({ id, type, ...attrs }) {
  if (![id, type, ...Object.keys(attrs)].every(isV2Name)) return "Invalid characters in a name";
  const isClean = (value) =>
    value && typeof value === "object" ? Object.entries(value).flat().every(isClean) : !FORBIDDEN.test(`${value}`);
  for (const { type, value, metadata } of Object.values(attrs)) {
    if (!isV2Name(type) || (type !== "TextUnrestricted" && !isClean(value)) || !isClean(metadata))
      return "Invalid characters in attribute value";
    if (type === "DateTime" && Number.isNaN(Date.parse(value))) return "date must be a valid ISO8601 string";
  }
  return undefined;
}

function ldProblem({ id, type: _type, ...attrs }) {
  if (!/^[a-z]+:[\w\-.~:/?#[\]@!$&'()*+,;=%]+$/.test(id)) return "the id is not a URI";
  const members = { Property: "value", GeoProperty: "value", Relationship: "object", LanguageProperty: "languageMap" };
  return (
    Object.values(attrs).some((attribute) => (attribute[members[attribute.type]] ?? null) === null) &&
    "an attribute has no value"
  );
}

/** Wants the bearer token `right-s3cret`. Numbers become doubles, as in a real broker. Use it with `await using`. */
export async function startOrion() {
  function upsert(entities, tenant, response) {
    const result = { success: [], errors: [] };
    for (const entity of entities) {
      const title = ldProblem(entity) || (result.success.includes(entity.id) && "the entity is here twice");
      const error = title
        ? { type: "https://uri.etsi.org/ngsi-ld/errors/BadRequestData", title }
        : broker.ldError(entity);
      if (error) result.errors.push({ entityId: entity.id, error });
      else broker.updates.push({ ...tenant, entity }) && result.success.push(entity.id);
    }
    return result.errors.length > 0 ? replyJson(response, 207, result) : response.writeHead(204).end();
  }

  const server = await startWebServer(({ method, url, headers }, body, response) => {
    if (headers.authorization !== "Bearer right-s3cret" && headers["x-auth-token"] !== "right-s3cret")
      return response.writeHead(401).end();
    if (method === "GET") return replyJson(response, 200, []);
    if (headers["content-type"] !== "application/json") return response.writeHead(415).end();
    if (body.length > 2 ** 20) return replyJson(response, 413, { error: "RequestEntityTooLarge" });
    broker.requests++;
    const input = JSON.parse(body.toString());
    if (url === "/ngsi-ld/v1/entityOperations/upsert?options=update")
      return upsert(input, { tenant: headers["ngsild-tenant"], link: headers.link }, response);
    if (url !== "/v2/op/update" || input.actionType !== "append") return response.writeHead(404).end();
    const description = input.entities.map(v2Problem).find(Boolean);
    if (description) return replyJson(response, 400, { error: "BadRequest", description });
    for (const entity of input.entities)
      broker.updates.push({ tenant: headers["fiware-service"], path: headers["fiware-servicepath"], entity });
    return response.writeHead(204).end();
  });
  const broker = { ...server, updates: [], requests: 0, ldError: (_entity): object | undefined => undefined };
  return broker;
}
