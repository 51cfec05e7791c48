// The topics and records of Cygnus's Kafka sink.
import { type Attribute, type Event, withOriginalNames } from "../../../event/event.ts";
import { stringifyJson } from "../../../event/json.ts";
import { instantToMs } from "../../../event/time.ts";
import { checkedName, encodeEntity, NEW_ENCODINGS } from "../../cygnus/encoding.ts";
import { inJavaOrder } from "../../cygnus/metadata.ts";
import { mappedName } from "../../mongodb/cygnus/names.ts";
import { destinationKey } from "../../names.ts";
import { defaultType } from "../../sql/cygnus/values.ts";
import type { KafkaLayout } from "../layout.ts";
import { LONGEST_TOPIC } from "../options.ts";
import type { CygnusKafkaOptions } from "./options.ts";

const { kafka } = NEW_ENCODINGS;

function attributeOf(attribute: Attribute) {
  const metadatas = inJavaOrder(attribute.metadata ?? []).map(({ name, type = "", value }) => ({
    name,
    type,
    value: value ?? undefined,
  }));
  return {
    name: attribute.name,
    type: attribute.type ?? defaultType(attribute.value),
    value: attribute.value ?? undefined,
    metadatas,
  };
}

/** Only the service is the mapped one. */
function textOf(event: Event): string {
  const { servicePath, entityId, entityType, attrs } = withOriginalNames(event);
  const timestamp = instantToMs(event.receivedAt);
  return stringifyJson({
    headers: [{ "fiware-service": event.service }, { "fiware-servicePath": servicePath }, { timestamp }],
    body: { attributes: inJavaOrder(attrs).map(attributeOf), type: entityType, id: entityId },
  });
}

export function cygnusLayout({ dataModel, lowercase }: CygnusKafkaOptions): KafkaLayout {
  function topicOf(event: Event, ...attributeNames: string[]): string {
    const parts = [kafka.encode(event.service)];
    if (dataModel !== "by-service") parts.push(kafka.encodePath(event.servicePath));
    if (dataModel === "by-entity" || dataModel === "by-attribute") parts.push(encodeEntity(kafka, event));
    const name = checkedName(
      "topic",
      [...parts, ...attributeNames.map(kafka.encode)].join(kafka.separator),
      LONGEST_TOPIC,
    );
    return lowercase ? name.toLowerCase() : name;
  }

  /** Attributes whose names give one topic share a record. */
  function byAttribute(event: Event): [string, Event][] {
    const groups = Map.groupBy(event.attrs, (attribute) => topicOf(event, mappedName(attribute)));
    return [...groups].map(([topic, attrs]) => [topic, { ...event, attrs }]);
  }

  return {
    destination(event) {
      const shared = topicOf(event);
      const topics = dataModel === "by-attribute" ? byAttribute(event).map(([topic]) => topic) : [shared];
      return { key: destinationKey(`cygnus-${dataModel}`, shared), names: { topic: topics.join(", ") } };
    },
    sharesOf: (event, { names }) =>
      dataModel === "by-attribute" ? byAttribute(event) : [[String(names.topic), event]],
    textOf,
  };
}
