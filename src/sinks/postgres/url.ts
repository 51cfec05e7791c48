// The connection URLs of psql, which may list several servers and so are not URLs to any other parser.

const PARTS = /^(postgres(?:ql)?:\/\/(?:[^/?#]*@)?)([^/?#]*)(.*)$/is;

function withHost(url: URL, host: string, port: string | undefined): URL {
  const single = new URL(url);
  single.searchParams.set("host", host);
  if (port) single.searchParams.set("port", port);
  else single.searchParams.delete("port");
  return single;
}

/** A URL for each server, from `a:5432,b:5433` or from `?host=a,b&port=5432,5433`. None if the text is no such URL. */
export function serverUrls(text: string): URL[] {
  const [, start, hosts, rest] = PARTS.exec(text) ?? [];
  const urls = hosts?.split(",").map((host) => URL.parse(`${start}${host}${rest}`)) ?? [URL.parse(text)];
  if (!urls.every((url): url is URL => !!url && /^postgres(ql)?:$/.test(url.protocol))) return [];
  return urls.flatMap((url) => {
    const [names = [], ports = []] = ["host", "port"].map((name) => url.searchParams.get(name)?.split(","));
    return names.length > 1 ? names.map((name, at) => withHost(url, name, ports[at] ?? ports[0])) : url;
  });
}

/** For messages. */
export const serverName = (url: URL) => url.searchParams.get("host") || url.host || "its socket";
