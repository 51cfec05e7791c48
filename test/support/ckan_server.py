"""Sets up CKAN's databases and serves it, in one process, since each start of CKAN takes seconds."""
import json
import logging
import sys

from werkzeug.serving import make_server

from ckan import logic, model
from ckan.cli import CKANConfigLoader
from ckan.config.middleware import make_app

settings, port = sys.argv[1], int(sys.argv[2])
logging.getLogger("werkzeug").setLevel(logging.ERROR)
app = make_app(CKANConfigLoader(settings).get_config())

with app._wsgi_app.test_request_context():
    model.repo.init_db()
    from ckanext.datastore.backend.postgres import get_write_engine
    from ckanext.datastore.cli import permissions_sql

    permissions = permissions_sql("ckan", "datastore", "postgres", "postgres", "reader")
    connection = get_write_engine().raw_connection()
    connection.cursor().execute("\n".join(line for line in permissions.splitlines() if not line.startswith("\\")))
    connection.commit()

    tokens = {}
    for name in ("admin", "guest"):
        model.Session.add(model.User(name=name, email=f"{name}@example.org", sysadmin=name == "admin"))
        model.Session.commit()
        made = logic.get_action("api_token_create")({"user": name}, {"user": name, "name": "tests"})
        tokens[name] = made["token"]

print("tokens", json.dumps(tokens), flush=True)
make_server("127.0.0.1", port, app, threaded=True).serve_forever()
