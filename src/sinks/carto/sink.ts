import * as v from "valibot";
import type { Sink, SinkContext } from "../../contracts/sink.ts";
import type { Store } from "../sql/dialect.ts";
import { ownLayout } from "../sql/own-layouts.ts";
import { createSqlSink } from "../sql/sink.ts";
import { Accounts } from "./accounts.ts";
import { cygnusCartoLayout } from "./cygnus.ts";
import { cartoDialect as dialect } from "./dialect.ts";
import { withGeometry } from "./geometry.ts";
import { type CartoSinkOptions, cygnusCartoOptions } from "./options.ts";
import { CartoSession } from "./session.ts";

export function createCartoSink(options: CartoSinkOptions, context: SinkContext): Sink {
  const { baseFolder } = context;
  const accounts = new Accounts(options, baseFolder);
  const store: Store = {
    dialect,
    address: options.url ? `CARTO at ${new URL(options.url).host}` : "CARTO",
    session: (account, progressTable) => new CartoSession({ options, baseFolder, accounts, account, progressTable }),
  };
  const tableOptions = { ...options, latest: false, cygnus: undefined };
  const layout =
    options.layout === "columns"
      ? withGeometry(ownLayout(tableOptions, store, context.log))
      : cygnusCartoLayout(options.cygnus ?? v.parse(cygnusCartoOptions, {}), options.dataModel, accounts);
  return createSqlSink(tableOptions, context, store, layout);
}
