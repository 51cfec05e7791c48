// The JavaScript that runs inside the sandbox, around a vendor's file.

/**
 * The file becomes the body of a function, which is run anew for each frame. Its variables therefore start afresh, as
 * on a LoRaWAN server, and one device's values can't turn up in another's. It starts on line 1, to keep its numbers.
 */
export const wrapped = (source: string) =>
  `(function (module, exports) { return function () { ${source.replace(/^#!/, "//")}
;return [typeof decodeUplink == "function" && decodeUplink, typeof Decoder == "function" && Decoder,
  typeof Decode == "function" && Decode]; }; })`;

/** Takes what `wrapped` gives, and gives the function that the gateway calls. Text goes in and out, as the cheapest way. */
export const HARNESS = `(function (file) {
  var global = globalThis, parse = JSON.parse, stringify = JSON.stringify, ignore = function () {};
  Object.defineProperty(global, "console", {
    value: { log: ignore, info: ignore, warn: ignore, error: ignore, debug: ignore }, writable: true });
  BigInt.prototype.toJSON = function () { return this.toString(); };

  return function (frame) {
    // Variables that the file assigned without declaring them.
    for (var name in global) delete global[name];
    var module = { exports: {} };
    var declared = file(module, module.exports).call(global), exported = module.exports;
    var uplink = declared[0] || exported.decodeUplink;
    var older = declared[1] || exported.Decoder, oldest = declared[2] || exported.Decode;
    if (!uplink && !older && !oldest) throw "it defines none of decodeUplink, Decoder and Decode";
    if (frame === undefined) return "{}";
    var input = parse(frame);
    if (!uplink) return stringify({ data: older ? older(input.bytes, input.fPort) : oldest(input.fPort, input.bytes, {}) });
    input.recvTime = new Date(input.recvTime);
    input.variables = {};
    return stringify(uplink(input)) || "null";
  };
})`;
