"""ClickHouse's HTTP interface, as far as the sink uses it, in front of its makers' embedded build."""
import base64, gzip, re, sys, threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from chdb.session import Session

port, folder, login = sys.argv[1:]
session = Session(folder)
turn = threading.Lock()


def run(sql, settings):
    asked = re.search(r" FORMAT (JSON)$", sql)
    with turn:
        try:
            for name, value in settings.items():
                session.query(f"SET {name} = '{value}'")
            return session.query(sql[: asked.start()] if asked else sql, asked[1] if asked else "TSV").bytes()
        finally:
            for name in settings:
                session.query(f"SET {name} = DEFAULT")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers["content-length"])
        body = self.rfile.read(length)
        if len(body) < length:
            return
        if self.headers["content-encoding"] == "gzip":
            body = gzip.decompress(body)
        settings = dict(parse_qsl(urlsplit(self.path).query))
        settings.pop("wait_end_of_query", None)
        if self.headers["authorization"] != "Basic " + base64.b64encode(login.encode()).decode():
            return self.reply(403, b"Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
        try:
            self.reply(200, run(body.decode(), settings))
        except RuntimeError as error:
            self.reply(500, str(error).encode())

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("X-ClickHouse-Summary", "{}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
