import * as v from "valibot";
import { described } from "../base/options.ts";
import { topicFilter } from "../protocols/mqtt/options.ts";

export const commandsOptions = v.strictObject({
  allow: described("The topic filters on which this gateway passes commands to devices.", v.array(topicFilter)),
});
