// /v1/namemappings and /v1/groupingrules.
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { type Document, isRecord } from "../../base/document/document.ts";
import { errorText } from "../../base/errors.ts";
import type { LoadedRules } from "../../config/rule-files.ts";
import { refuse } from "../../protocols/http/request.ts";
import { compileGroupingRules, groupingRuleFlaw } from "../../rules/cygnus/grouping-rules.ts";
import { parseLenientDocument } from "../../rules/cygnus/lenient-json.ts";
import { compileNameMappings } from "../../rules/cygnus/name-mappings.ts";
import type { RuleSet } from "../../rules/rule-set.ts";
import { addMappings, listIn, type Members, readList, removeMappings, writeList } from "./rule-edits.ts";

const MAPPINGS = "serviceMappings";
const GROUPING = "grouping_rules";
const MOST_BODY_BYTES = 4_000_000;

async function readBody(context: Context, check: (document: Document) => unknown): Promise<Members> {
  const text = await context.req.text();
  try {
    const document = parseLenientDocument("the request", text);
    if (!isRecord(document.value)) throw new Error("expected a JSON object");
    check(document);
    return document.value;
  } catch (error) {
    return refuse(400, errorText(error));
  }
}

function checkGroupingRule(document: Document): void {
  const flaw = groupingRuleFlaw(document.value as Members);
  if (flaw) throw new Error(flaw.text);
  compileGroupingRules({ ...document, value: { [GROUPING]: [document.value] } });
}

function indexOfRule(context: Context, list: readonly Members[]): number {
  const id = context.req.query("id") ?? refuse(400, 'the parameter "id" is missing');
  const index = list.findIndex((rule) => String(rule.id) === id);
  return index < 0 ? refuse(404, `there is no grouping rule with the id ${id}`) : index;
}

export function ruleRoutes(rules: LoadedRules): Hono {
  function pathOf(kind: RuleSet["kind"]): string {
    const file = rules.files.find(({ ruleSet }) => ruleSet.kind === kind);
    return file?.path ?? refuse(404, `the configuration's "rules" names no ${kind} file`);
  }

  function mappings(context: Context) {
    return context.json({ success: "true", result: { [MAPPINGS]: readList(pathOf("name-mappings"), MAPPINGS) } });
  }

  function editMappings(edit: typeof addMappings, check: (document: Document) => unknown) {
    return async (context: Context) => {
      const path = pathOf("name-mappings");
      const body = await readBody(context, check);
      if (!Array.isArray(body[MAPPINGS])) refuse(400, `expected a list named "${MAPPINGS}"`);
      const list = edit(readList(path, MAPPINGS), listIn(body, MAPPINGS));
      writeList(rules, path, MAPPINGS, list);
      return mappings(context);
    };
  }

  function editGrouping(context: Context, edit: (list: Members[]) => Members[]) {
    const path = pathOf("grouping-rules");
    writeList(rules, path, GROUPING, edit(readList(path, GROUPING)));
    return context.json({ success: "true" });
  }

  const limit = bodyLimit({ maxSize: MOST_BODY_BYTES, onError: () => refuse(400, "the body is over 4MB") });
  return new Hono()
    .get("/v1/namemappings", mappings)
    .post(limit, editMappings(addMappings, compileNameMappings))
    .delete(
      limit,
      editMappings(removeMappings, () => {}),
    )
    .get("/v1/groupingrules", (context) =>
      context.json({ success: "true", [GROUPING]: readList(pathOf("grouping-rules"), GROUPING) }),
    )
    .post(limit, async (context) => {
      const rule = await readBody(context, checkGroupingRule);
      const nextId = (list: Members[]) => list.reduce((most, { id }) => Math.max(most, Number(id) || 0), 0) + 1;
      return editGrouping(context, (list) => [...list, { ...rule, id: nextId(list) }]);
    })
    .put(limit, async (context) => {
      const rule = await readBody(context, checkGroupingRule);
      return editGrouping(context, (list) => {
        const index = indexOfRule(context, list);
        return list.with(index, { ...rule, id: list[index]?.id });
      });
    })
    .delete((context) => editGrouping(context, (list) => list.toSpliced(indexOfRule(context, list), 1)));
}
